#!/usr/bin/env bash
# Rehearses small parts of "make check-gpu", to see that it fails and skips where it must.
set -uo pipefail
# shellcheck source=tests/support/tap.sh
source "${top_srcdir:?run this through make}/tests/support/tap.sh"

# rehearse STATUS PATTERN...: each pattern matches a line.
rehearse() {
  local pattern status=0
  [[ -n ${MPIEXEC:-} ]] || skip "configure found no MPI launcher"
  [[ -x ${top_builddir:?}/tests/check-rdma && -e $top_builddir/tests/support/standin/cuda.so ]] ||
    skip "needs Check and CUDA's headers"
  GPU=standin-cuda bash "$top_srcdir/tests/device/check-gpu.sh" >"$work/said" 2>&1 || status=$?
  cat "$work/said"
  ((status == $1)) || fail "the exit status is $status, not $1"
  for pattern in "${@:2}"; do
    grep -Eq "$pattern" "$work/said" || fail "no line matches: $pattern"
  done
}

GPU_PARTS='paths fast' check "an unknown part is refused" rehearse 2 'GPU_PARTS +some of'
if [[ -z ${TEST_QUICK:-}${TEST_SECOND_MPI:-} ]]; then
  GPU_PARTS=paths STANDIN_IPC=0 check "without IPC it fails, and one failure hides no other" \
    rehearse 1 '^not ok 1 - IPC' 'an exchange did not use IPC' 'a large put did not use IPC'
  GPU_PARTS=tests GPU_ONLY='RDMA_DEVICE_MPI=on RDMA_DEVICE_IPC=off RDMA_TRANSPORT=msg' \
    check "a job for a GPU-aware MPI is skipped" rehearse 0 '# SKIP this MPI does not take device'
fi
finish
