#!/usr/bin/env bash
# Runs all that needs a real device, the most telling first. Prints TAP, with each part's output
# ahead of its result.
#
#   GPU          cuda (default), hip or opencl; standin-cuda or standin-hip for a rehearsal
#   GPU_PARTS    some of: paths speed programs tests python (default: all)
#   GPU_ONLY     of the tests, only the jobs whose line has this text
#   GPU_SECONDS  the most that all of it may take (default 520); what does not fit fails
set -uo pipefail
# shellcheck source=tests/device/programs.sh
source "${top_srcdir:?run this through make}/tests/device/programs.sh"
readonly ALL='paths speed programs tests python' suite=tests/check-rdma
readonly GPU=${GPU:-cuda} PARTS=${GPU_PARTS:-$ALL} LIMIT=${GPU_SECONDS:-520}
if [[ ! $GPU =~ ^((standin-)?(cuda|hip)|opencl)$ || ! $LIMIT =~ ^[1-9][0-9]*$ ||
  ! " $PARTS" =~ ^(\ +(${ALL// /|}))+$ ]]; then
  sed -n '5,8s/^# //p' "$0" >&2
  exit 2
fi
use_device "$GPU"
export TEST_GPU=$GPU
exec 3>&1

wants() {
  [[ " $PARTS " == *" $1 "* ]]
}

# within SECONDS COMMAND...: limits each of the command's jobs, so that a hang starves no other.
within() {
  ((SECONDS < LIMIT)) || fail "not run: the $LIMIT seconds of GPU_SECONDS are over"
  RUN_SECONDS=$((LIMIT - SECONDS < $1 ? LIMIT - SECONDS : $1))
  "${@:2}"
}

# The output is passed on at once, in case the machine is taken away.
live() {
  set +e
  (
    set -e
    "$@"
  ) 2>&1 | tee "$work/shown" | sed -u 's/^/#   /' >&3
  local status=${PIPESTATUS[0]}
  ((status != SKIPPED)) || tail -n 1 "$work/shown"
  return "$status"
}

# Like check. Failures are listed again at the end.
judge() {
  local before=$failures
  check "$1" live "${@:2}"
  ((failures == before)) || { echo "$1" && grep -E '^(not ok|FAILED|ERROR)' "$work/shown"; } >>"$work/failed"
}

# show NAME SECONDS COMMAND...
show() {
  judge "$1" within "${@:2}"
}

# replay STATUS OUTPUT-FILE
replay() {
  (($1 != SKIPPED)) || skip "$(tail -n 1 "$2")"
  cat "$2"
  return "$1"
}

# Jobs that run side by side must not be bound to the same cores.
unbound() {
  OMPI_MCA_hwloc_base_binding_policy=none PRTE_MCA_hwloc_default_binding_policy=none "$@"
}

run_suite() {
  TEST_SECONDS=$RUN_SECONDS unbound "$top_builddir/$suite" "TEST_DEVICE=$GPU" "$@"
}

if [[ ! -x $top_builddir/$suite ]]; then
  echo "Bail out! The device tests need Check; install it and configure again."
  exit 1
fi
if ! TEST_DEVICE=$GPU "$MPI_RUN" "$MPIEXEC" 2 "$top_builddir/$suite" --inside device-open device-close \
  >"$work/output"; then
  sed 's/^/# /' "$work/output"
  echo "Bail out! Two processes cannot use a device with GPU=$GPU."
  exit 1
fi

heat_size=(256 200) bench_limit=40 bench_options=(--seconds 3)
libraries=(cupy torch torch-expandable numba jax)
declare -A job_of=()
if [[ $GPU == standin-* ]]; then
  # The stand-in is slow, and its times mean nothing.
  heat_size=(24 10) bench_limit=200 bench_options=(--seconds 0.1)
  libraries+=(numpy)
  export TEST_PATIENCE=120
fi

if wants paths; then
  show "IPC and the kernels are used" 60 run_suite fast-paths
fi
if wants speed; then
  show "speed of one process" $bench_limit bench_alone "${bench_options[@]}"
  show "speed of two processes" $bench_limit bench "${bench_options[@]}"
  RDMA_DEVICE_IPC=off show "the same without IPC" $bench_limit bench "${bench_options[@]}"
  show "the host's time in begin" $bench_limit unbound bench_busy_stream "${bench_options[@]}"
fi
if wants programs; then
  show "what rdma-info finds" 30 says 'self-test passed' 2 tools/info/rdma-info
  show "heat in CUDA" 30 heat 2 "${heat_size[@]}"
  show "pencils in OpenMP, on the target of OFFLOAD_MPICC" 30 pencils 2
  show "transfers on OpenMP's memory, likewise" 30 openmp 2
fi
# Python spends most of its time on imports and compilers, so it runs beside the tests.
if wants python; then
  for library in "${libraries[@]}"; do
    (
      set -e
      within 150 unbound python_arrays "$library"
    ) >"$work/$library" 2>&1 &
    job_of[$library]=$!
  done
fi
if wants tests; then
  show "the tests" "$LIMIT" run_suite "${GPU_ONLY:-}"
fi
for library in "${libraries[@]}"; do
  wants python || break
  wait "${job_of[$library]}"
  judge "Python with $library" replay $? "$work/$library"
done
[[ ! -e $work/failed ]] || sed 's/^/# failed: /' "$work/failed"
echo "# $SECONDS seconds"
finish
