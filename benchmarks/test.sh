#!/usr/bin/env bash
# The developers' tables run, and so do the scripts that compare and plot their figures.
set -uo pipefail
# shellcheck source=tools/bench/expect.sh
source "${top_srcdir:?run this through make}/tools/bench/expect.sh"
plot=$top_srcdir/benchmarks/plot
compare=("$top_srcdir/benchmarks/compare" --program "$top_builddir/benchmarks/bench")

# table PROCESSES TABLE ROWS [COUNT PATTERN]...: ROWS is the text that selects them.
table() {
  launch "$1" benchmarks/bench "$2" --only "$3" --seconds 0.02
  ! grep -q OMPI_MCA_osc= "$work/said" || skip "this MPI has no windows here"
  expect 0 "${@:4}"
}

# rival PROGRAM ROWS [COUNT PATTERN]...
rival() {
  [[ -e $top_builddir/benchmarks/$1 ]] || skip "configured without it"
  launch 2 "benchmarks/$1" --only "$2" --seconds 0.02
  expect 0 "${@:3}"
}

# The search is slow, and overlap-step runs the same baselines.
finds_largest_face() {
  launch 2 benchmarks/bench overlap-max --only late --no-baselines --seconds 0.02
  expect 0 1 "^neighbour late +($time|-)( +-){5}\$"
}

plots() {
  printf 't,put 1 x 8,%s,%s,%s,2,shm,0,"a, b"\n' malloc 7 us a/MPI 9 ratio a/MPI 0.5 ratio \
    a/MPI 0.25 ratio b/MPI 2 ratio >"$work/csv"
  run "$plot" 'a <b> & c' a/MPI,b/MPI "$work/csv"
  expect 0 1 '^<svg ' 1 '>a &lt;b&gt; &amp; c<' 1 '>put 1 x 8<' 2 'fill="#0072b2"' 1 '>0\.50<' \
    1 '^</svg>$'
  run "$plot" title malloc "$work/csv"
  expect 1 1 '^plot: .* no ratio in a column named "malloc"' 0 '<svg'
}

# Copies the shared libraries into the folders `old` and `new`.
copy_libraries() {
  [[ -e $top_builddir/lib/.libs/librdma.so.0 ]] || skip "configured without a shared library"
  [[ -n ${MPIEXEC:-} ]] || skip "configure found no MPI launcher"
  mkdir -p "$work/old" "$work/new"
  cp "$top_builddir"/lib/.libs/librdma{,_bsp}.so.0 "$work/old"
  cp "$work"/old/* "$work/new"
}

compares() {
  copy_libraries
  run "${compare[@]}" --repeats 1 --scale 0.02 --only 'put 1 x' "$work/old" "$work/new" node/peers
  expect 0 1 '^benchmark ' 6 '^node/' 6 "^node/peers +put 1 x .* (peers|global) +us( +[0-9.e+]+){5}\$"
}

refuses_to_compare() {
  copy_libraries
  run "${compare[@]}" "$work/old" "$work/nowhere"
  expect 2 1 "does not load librdma.so from .*/nowhere\$"
  run "${compare[@]}" "$work/old" "$work/new" node/nothing
  expect 2 1 '^compare: node/nothing is not a benchmark'
}

check "plot draws medians, and refuses a column of times" plots
check "compare refuses a folder without the library, and an unknown benchmark" refuses_to_compare
if [[ -z ${TEST_QUICK:-} ]]; then
  check "compare" compares
  check "bare" table 2 bare 'x 8' 3 "$work_row +$time( +$figure){2}\$"
  check "rma" table 2 rma 'put 1 x 1 MiB' 1 '^transport: rma$' \
    1 "$work_row( +$time){3} +$figure +- +$time +$figure\$"
  check "peers" table 3 peers '' 6 "$work_row( +$time){3}\$"
  check "strided" table 2 strided ' 64' \
    3 "^(columns 1000 x|tile|transposed) 64( +$time){2}( +$figure){2}( +$time){3}\$"
  check "operations" table 2 operations '' 9 "^(put_|get_|sum |send ).*( +$time){2}\$"
  check "plans" table 2 plans '' 10 "^(faces|line|index|shared|star|floats) .* +$time\$"
  check "overlap" table 2 overlap ' 8' 3 "^(fence [0-9]+ x 8|halo w1 8\^3)( +$time){4} "
  check "overlap-max" finds_largest_face
  check "overlap-step" table 2 overlap-step '64 KiB' 2 "^(alike|staggered) 64 KiB( +$time){7}\$"
  check "programs" table 2 programs '' 4 "^(heat [0-9]+\^3|transpose [0-9]+)( +$time){4}\$"
  check "crowd" table 3 crowd '' 1 '^processes: 3 ' \
    1 "^empty( +$time){2}( +$figure){2} +$time +$figure\$"
  check "sync" table 2 sync '' 1 "^empty( +$time){3}\$"
  check "growth" table 2 growth '' 1 "^transfers( +$time){5}\$"
  check "regions" table 2 regions '' 3 "^regions [a-z ()]+( +$time){6}\$"
  check "OpenSHMEM" rival shmem 'x 8' 3 "$work_row( +$time){6}\$"
  check "PETSc" rival petsc ' 8^3' 4 "$halo_row( +$time){3}\$" \
    2 "^(geometric mean|worst case) +$time\$"
fi
finish
