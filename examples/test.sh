#!/usr/bin/env bash
# Runs each example at several process counts on each transport, and prints TAP.
# TEST_QUICK=1 runs fewer process counts, and TEST_SOAK=1 more.
set -uo pipefail
: "${top_builddir:?run this through make check}" "${top_srcdir:?}" "${MPI_RUN:?}"

if [[ -z ${MPIEXEC:-} ]]; then
  echo "1..0 # SKIP configure found no MPI launcher"
  exit 0
fi

export RUN_SECONDS=${RUN_SECONDS:-60}
# shellcheck source=tests/support/tap.sh
source "$top_srcdir/tests/support/tap.sh"
output='' status=0

# launch TRANSPORT COUNT EXAMPLE [ARGS]: sets output and status. On 3 processes, RDMA_CHECK watches.
launch() {
  local transport=$1 count=$2 program=$top_builddir/examples/$3
  local -x RDMA_CHECK=off
  [[ $count != 3 ]] || RDMA_CHECK=on
  shift 3
  output=$(RDMA_TRANSPORT=$transport "$MPI_RUN" "$MPIEXEC" "$count" "$program" "$@")
  status=$?
  # As Debian configures it, Open MPI 4 has no windows where cross-memory attach is denied. The
  # library then names a setting that helps.
  if ((status != 0)) && [[ $output =~ OMPI_MCA_osc=([a-z0-9,]+) ]]; then
    output=$(OMPI_MCA_osc=${BASH_REMATCH[1]} RDMA_TRANSPORT=$transport \
      "$MPI_RUN" "$MPIEXEC" "$count" "$program" "$@")
    status=$?
  fi
}

# report NAME COMMAND...: the latest job passes if the command succeeds.
report() {
  take_lap
  local name="$((++number)) - $1$lap"
  shift
  if "$@"; then
    echo "ok $name"
  else
    echo "not ok $name"
    printf '%s\nexit status %d\n' "$output" "$status" | sed 's/^/# /'
  fi
}

# The examples check their own answers. Their output must also show that the job was the one asked
# for: a launcher of the wrong MPI would run separate jobs of one process, all correct.
succeeded() {
  local transport=$1 count=$2 example=$3
  ((status == 0)) && [[ $output != *RDMA_CHECK* ]] || return
  [[ $transport == auto ]] && transport='(shm|rma|msg)'
  ((count == 1)) && transport=self
  case $example in
    ring) [[ $(grep -c "^pid [0-9]* of $count received" <<<"$output") == "$count" ]] ;;
    inner-product | sample-sort | pencils | cubed-sphere | agglomerate | particles)
      [[ $output == *" on $count process"*correct* ]]
      ;;
    bsp-sieve) [[ $output == *"78498 primes below 1000000 on $count process"*correct* ]] ;;
    replica-exchange)
      [[ $(grep -c "^pid [0-9]* of $count swapped [1-9].*correct" <<<"$output") == "$count" ]]
      ;;
    heat | transpose) [[ $output =~ processes\ +${count}[^0-9].*transport\ +$transport.*correct ]] ;;
  esac
}

# check_example TRANSPORT COUNT EXAMPLE
check_example() {
  launch "$@"
  report "$3, $1, -n $2" succeeded "$@"
}

# The first run of each size leaves the checksum and the picture that the others must match.
heat_agrees() {
  local first=$work/heat-$3
  succeeded "$1" "$2" heat && grep checksum <<<"$output" >"$work/sum" || return
  [[ -e $first.sum ]] || { cp "$work/sum" "$first.sum" && cp "$work/heat.bmp" "$first.bmp"; }
  [[ $(head -c 2 "$first.bmp") == BM ]] && cmp -s "$work/sum" "$first.sum" &&
    cmp -s "$work/heat.bmp" "$first.bmp"
}

# check_heat TRANSPORT COUNT SIZE
check_heat() {
  rm -f "$work/heat.bmp"
  launch "$1" "$2" heat "$3" 20 "$work/heat.bmp"
  report "heat of size $3, $1, -n $2" heat_agrees "$@"
}

refused() {
  ((status == 1)) && [[ $(grep -cF "$1" <<<"$output") == 1 ]]
}

# check_refusal COUNT WORDS EXAMPLE [ARGS]: the example must fail, and say the words once.
check_refusal() {
  launch auto "$1" "${@:3}"
  report "$3 says: $2" refused "$2"
}

jobs=("auto 3" "rma 3" "msg 3")
[[ -n ${TEST_QUICK:-} ]] || jobs+=("auto 1" "rma 2")
[[ -z ${TEST_SOAK:-} ]] || jobs+=("auto 2" "rma 1" "msg 2")
for job in "${jobs[@]}"; do
  read -r transport count <<<"$job"
  for example in ring inner-product transpose; do
    check_example "$transport" "$count" "$example"
  done
  check_heat "$transport" "$count" 23
done

jobs=("auto 4" "rma 2" "msg 3")
[[ ${TEST_QUICK:-} == 1 ]] && jobs=("auto 3")
for job in "${jobs[@]}"; do
  read -r transport count <<<"$job"
  for example in replica-exchange sample-sort bsp-sieve; do
    check_example "$transport" "$count" "$example"
  done
done

jobs=("auto 3")
[[ -n ${TEST_QUICK:-} ]] || jobs+=("msg 4")
[[ -z ${TEST_SOAK:-} ]] || jobs+=("auto 1" "rma 2" "auto 8")
for job in "${jobs[@]}"; do
  read -r transport count <<<"$job"
  for example in pencils cubed-sphere agglomerate particles; do
    check_example "$transport" "$count" "$example"
  done
done

check_heat auto 8 23
# At 3 processes, one block is empty.
check_heat auto 1 2
check_heat auto 3 2
check_refusal alone "usage: bsp-sieve" bsp-sieve 12x
check_refusal alone "SIZE is '12x'" heat 12x
check_refusal alone "STEPS is '0'" heat 8 0
check_refusal alone "cannot write /dev/full" heat 8 1 /dev/full
check_refusal 2 "cannot create" heat 8 1 "$work/missing/heat.bmp"
echo "1..$number"
