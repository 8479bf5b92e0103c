#!/usr/bin/env bash
# A job that loses a process or a link ends by itself, says why, and leaves no file behind.
set -uo pipefail
: "${top_srcdir:?run this through make}" "${top_builddir:?}" "${MPI_RUN:?}"
# shellcheck source=tests/support/tap.sh
source "$top_srcdir/tests/support/tap.sh"
export RUN_SECONDS=${RUN_SECONDS:-60}

# ends FAULT PROCESSES PATTERN: runs with a /dev/shm and a TMPDIR of its own.
ends() {
  local status=0
  [[ -n ${MPIEXEC:-} ]] || skip "configure found no MPI launcher"
  unshare --mount --net ip link add hub type bridge || skip "needs root and iproute2"
  rm -rf "${work:?}"/{shm,tmp}
  mkdir "$work"/{shm,tmp}
  # shellcheck disable=SC2016 # the inner shell expands these
  TEST_FAULT=$1 TMPDIR=$work/tmp unshare --mount sh -c 'mount --bind "$0" /dev/shm && exec "$@"' \
    "$work/shm" "$MPI_RUN" "$MPIEXEC" "$2" "$top_builddir/tests/check-rdma" \
    --inside lost-process >"$work/said" || status=$?
  cat "$work/said"
  [[ $status != 124 && $status != 0 ]] || fail "the exit status is $status"
  if grep -E 'WRONG DATA|the fence succeeded' "$work/said"; then exit 1; fi
  grep -qE "$3" "$work/said" || fail "it does not say: $3"
  # MPICH 5 leaves the segment that MPI_Init made, with or without the library.
  finds_nothing find "$work"/{shm,tmp} -type f ! -name 'mpich_shm_*_0'
}

# The launcher may notice a death before the timeout does.
timeout='rdma\[0\]: rdma_fence: in superstep 4, waited 0.3 s \(RDMA_TIMEOUT\) for pid 1$'
transports=(auto)
[[ -z ${TEST_SOAK:-} ]] || transports+=(rma msg)
for transport in "${transports[@]}"; do
  export RDMA_TRANSPORT=$transport
  check "a process is stopped, $transport" ends stop 2 "$timeout"
  [[ -z ${TEST_QUICK:-} ]] || continue
  check "a process is killed, $transport" ends kill 2 "$timeout|Killed"
  check "a process exits early, $transport" ends exit 2 'rdma\[0\]: rdma_fence: .*rdma_fence, rdma_finalize'
  check "the link is cut, $transport" ends cut 2x1 "$timeout"
  RDMA_CHECK=1 check "a peer fence meets unmapped memory, $transport" \
    ends unmap 2 'RDMA_CHECK ends the job: a transfer of pid 0 names slot 0'
  RDMA_CHECK=1 check "so does a split fence, $transport" \
    ends unmap-split 2 'rdma_fence_end: RDMA_CHECK ends the job: a transfer of pid 0 names slot 0'
done
finish
