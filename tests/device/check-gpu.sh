#!/usr/bin/env bash
# Runs all that needs a real device, the most telling first, and prints TAP with each job's output.
#
#   GPU          cuda (default), hip or opencl; standin-cuda or standin-hip for a rehearsal
#   GPU_SECONDS  the most that all of it may take (default 540); what does not fit fails
set -uo pipefail
# shellcheck source=tests/device/programs.sh
source "${top_srcdir:?run this through make}/tests/device/programs.sh"
readonly GPU=${GPU:-cuda} LIMIT=${GPU_SECONDS:-540} suite=tests/check-rdma
if [[ ! $GPU =~ ^((standin-)?(cuda|hip)|opencl)$ || ! $LIMIT =~ ^[1-9][0-9]*$ ]]; then
  sed -n '4,5s/^# //p' "$0" >&2
  exit 2
fi
use_device "$GPU"

in_time() {
  ((SECONDS < LIMIT)) || fail "not run: the $LIMIT seconds of GPU_SECONDS are over"
  RUN_SECONDS=$((LIMIT - SECONDS < 120 ? LIMIT - SECONDS : 120))
  "$@"
}

# Like check, but what a job that passed has printed is wanted too.
show() {
  local before=$failures
  check "$1" in_time "${@:2}"
  ((failures > before)) || sed 's/^/# /' "$work/output"
}

conformance() {
  [[ $GPU != opencl ]] || skip "the stand-in has no OpenCL face"
  TEST_DEVICE=$GPU says ' tests$' 2 "$suite" --inside driver-conformance device-close
}

staged_bench() {
  RDMA_DEVICE_IPC=off bench "$@"
}

# The job that runs when the suite is stopped ends by its own limit, so there is room for that.
run_suite() {
  local seconds=$((LIMIT - SECONDS - RUN_SECONDS)) status=0
  TEST_GPU=$GPU timeout --foreground $((seconds > 0 ? seconds : 1)) "$top_builddir/$suite" TEST_DEVICE= "$@" ||
    status=$?
  ((status != 124)) || fail "stopped early: GPU_SECONDS leaves no time for the other jobs"
  return $status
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
# The stand-in is slow, and its times mean nothing.
heat_size=(256 200) bench_options=()
[[ $GPU != standin-* ]] || heat_size=(24 10) bench_options=(--seconds 0.1)

show "the driver keeps the stand-in's rules, and loads the kernels" conformance
TEST_QUICK=1 show "the first tests" run_suite
show "heat in CUDA" heat 2 "${heat_size[@]}"
show "speed" bench "${bench_options[@]}"
show "speed without IPC" staged_bench "${bench_options[@]}"
show "pencils in OpenMP, on the target of OFFLOAD_MPICC" pencils 2
show "transfers on OpenMP's memory, likewise" openmp 2
show "more than 4 GiB" run_suite huge-device-memory
show "the tests on each transport" run_suite TEST_SEED=
echo "# $SECONDS seconds"
finish
