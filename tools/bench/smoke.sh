#!/usr/bin/env bash
# Checks the shape of rdma-bench's output and how it refuses bad usage, but never a speed.
# Prints TAP. Needs MPI_RUN, MPIEXEC and top_builddir in the environment.
# With TEST_QUICK=1, it leaves some tables out.
set -uo pipefail

bench=${top_builddir:?}/tools/bench/rdma-bench
plot=$(dirname "$0")/plot
number='[0-9]+(\.[0-9]+)?'
figure="($number|-)"
tests=0 failures=0 output='' status=0

# run PROCESSES [ARGS]
run() {
  output=$("${MPI_RUN:?}" "${MPIEXEC:?}" "$1" "$bench" "${@:2}")
  status=$?
}

# expect NAME STATUS [COUNT PATTERN]...: each PATTERN matches COUNT lines of the latest output.
expect() {
  local name=$1 problems=() found
  ((status == $2)) || problems+=("exit status $status, not $2")
  shift 2
  while (($#)); do
    found=$(grep -Ec -- "$2" <<<"$output")
    ((found == $1)) || problems+=("$found lines, not $1, match: $2")
    shift 2
  done
  tests=$((tests + 1))
  if ((${#problems[@]} == 0)); then
    echo "ok $tests - $name"
  else
    failures=$((failures + 1))
    echo "not ok $tests - $name"
    printf '%s\n' "${problems[@]}" "$output" | sed 's/^/# /'
  fi
}

# skip NAME REASON
skip() {
  echo "ok $((++tests)) - $1 # SKIP $2"
}

# refused PROCESSES MESSAGE [ARGS]
refused() {
  run "$1" "${@:3}"
  expect "refuses ${*:3} on $1" 2 1 "^rdma-bench: $2" 0 '^MPI:'
}

run alone --help
expect "help" 0 1 '^Usage: ' 4 '^  --' \
  12 '^  (supersteps|shmem|rma|peers|strided|bsp|halos|overlap|programs|crowd|growth|devices) '

row='^(empty|(put|get) [0-9]+ x [0-9]+( [KM]iB)?)'
run 2 --seconds 0.1
expect "supersteps" 0 4 '^(MPI|librdma|transport|processes): +[^ ]' \
  10 "$row( +$number){3}( +$figure){6}\$" 10 "$row( +$number){2} +$figure\$" \
  3 "^(put|get) (4096|256) x [0-9]+( +$number){4}( +$figure){5}\$"

run 2 supersteps --csv --only 'x 1 KiB' --seconds 0.02
expect "CSV of one row" 0 \
  1 '^table,row,column,value,unit,processes,transport,librdma,mpi$' \
  12 '^supersteps,' 9 '^supersteps,put 1 x 1 KiB,[^,]+,[^,]*,us,2,[a-z]+,[0-9.]+,".+"$' \
  2 "/MPI,$number,ratio,2," 0 '^(MPI:|Microseconds|Ratios)'

plotted=$output
output=$("$plot" 'a <b> & c' malloc/MPI,alloc/MPI <<<"$plotted" 2>&1)
status=$?
expect "a plot" 0 1 '^<svg ' 1 '>a &lt;b&gt; &amp; c<' 1 '>put 1 x 1 KiB<' 2 'fill="#0072b2"' 1 '^</svg>$'
output=$(printf 't,r,c,%s,ratio,2,shm,0,"a, b"\n' 9 0.5 0.25 | "$plot" title c 2>&1)
status=$?
expect "a plot takes the median of runs" 0 1 '>0\.50<'
output=$("$plot" title malloc <<<"$plotted" 2>&1)
status=$?
expect "a plot of no ratio" 1 1 '^plot: .* no ratio in a column named "malloc"' 0 '<svg'

if [[ ${TEST_QUICK:-} != 1 ]]; then
  run 2 shmem --only 'x 8' --seconds 0.02
  if [[ $output == *'this build has no OpenSHMEM'* ]]; then
    skip shmem "built without OpenSHMEM"
  else
    expect "shmem" 0 3 "$row( +$number){6}\$"
  fi

  run 2 rma --only 'put 1 x 1 MiB' --seconds 0.02
  if [[ $output == *OMPI_MCA_osc=* ]]; then
    skip rma "this MPI has no windows here"
  else
    expect "rma" 0 1 '^transport: rma$' 1 "$row( +$number){3} +$figure +- +$number +$figure\$"
  fi

  run 3 peers --seconds 0.02
  expect "peers" 0 6 "$row( +$number){3}\$"

  run 2 strided --only ' 64' --seconds 0.02
  expect "strided" 0 \
    3 "^(columns 1000 x|tile|transposed) 64( +$number){2}( +$figure){2}( +$number){3}\$"

  run 2 bsp --seconds 0.02
  expect "bsp" 0 1 "^empty( +$number){3}\$" \
    4 "^(rdma|bsp)_put (words|blocks)( +-?$number){3}\$"

  run 2 overlap --only ' 8' --seconds 0.02
  expect "overlap" 0 3 "^(fence [0-9]+ x 8|halo w1 8\^3)( +$number){4} "

  run 2 programs --seconds 0.02
  expect "programs" 0 4 "^(heat [0-9]+\^3|transpose [0-9]+)( +$number){4}\$"
fi

row='^(slowest|fastest) w[12] (8|32|64|128)\^3'
run 2 halos --seconds 0.02
if grep -q '^No PETSc: ' <<<"$output"; then
  petsc=-
else
  petsc=$number
fi
expect "halos" 0 16 "$row( +$number){5} +$petsc\$" \
  18 "($row|^geometric mean|^worst case) +$number +$petsc\$"

run 2 halos --csv --only 'fastest w2 8^3' --seconds 0.02
expect "CSV of one halo" 0 12 '^halos,' 6 '^halos,fastest w2 8\^3,[^,]+,[^,]*,us,2,' \
  1 "^halos,fastest w2 8\^3,to MPI,[^,]+,ratio,2," \
  2 '^halos,(geometric mean|worst case),to MPI,[^,]+,ratio,2,' 0 '^(Microseconds|No PETSc)'

run 3 crowd --seconds 0.05
expect "crowd" 0 1 '^processes: 3 ' 1 "^empty( +$number){2}( +$figure){2} +$number +$figure\$"

run 2 growth --seconds 0.05
expect "growth" 0 1 "^transfers( +$number){5}\$" \
  3 "^regions [a-z ()]+( +$number){6}\$"

refused 2 "'--fast' is not an option" --fast
refused 1 "'--only' needs a value" --only
refused 1 "'0' is no value for --seconds" --seconds 0
refused 1 "'1s' is no value for --seconds" --seconds 1s
refused 1 "'tables' is not a table" tables
refused 1 "'growth' is a second table" crowd growth
refused 2 "no row of supersteps contains 'nothing'" --only nothing
refused 1 "supersteps needs 2 processes, not 1" supersteps
refused 1 "peers needs 2 processes or more, not 1" peers
refused 3 "growth needs 2 processes, not 3" growth

echo "1..$tests"
((failures == 0))
