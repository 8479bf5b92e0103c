#!/usr/bin/env bash
# rdma-info tells the truth about jobs of several kinds.
set -uo pipefail
: "${top_srcdir:?run this through make}" "${top_builddir:?}" "${MPI_RUN:?}"
# shellcheck source=tests/support/tap.sh
source "$top_srcdir/tests/support/tap.sh"
export RUN_SECONDS=${RUN_SECONDS:-60} RDMA_DEVICE_BACKEND=none
info=$top_builddir/tools/info/rdma-info

# reports STATUS PROCESSES PATTERN...
reports() {
  local pattern status=0
  [[ $2 == alone || -n ${MPIEXEC:-} ]] || skip "configure found no MPI launcher"
  [[ $2 != *x* && -z ${RUN_SHM_SIZE:-} ]] || unshare --mount --net ip link add hub type bridge ||
    skip "needs root and iproute2"
  "$MPI_RUN" "${MPIEXEC:-}" "$2" "$info" >"$work/said" || status=$?
  cat "$work/said"
  ((status == $1)) || fail "the exit status is $status, not $1"
  for pattern in "${@:3}"; do
    grep -qE "$pattern" "$work/said" || fail "it does not say: $pattern"
  done
}

# Every setting that the manual describes is in the report, and no other.
on_one_node() {
  local -x RDMA_TRACE=$work/trace-%p
  echo "the job's" >"$work/trace-0"
  RDMA_SINGLE_COPY=off RDMA_TIMOUT=1 reports 0 2 'librdma +[0-9]+\.[0-9]+\.[0-9]+$' 'processes +2$' \
    'on the node +shm: .*two copies, as RDMA_SINGLE_COPY is off' 'to other nodes +no such peer' \
    'RDMA_DEVICE_LIBRARY +off \(default\)' \
    'RDMA_SINGLE_COPY +off$' 'RDMA_DENSE_MAX +16 \(default\)' 'unknown +RDMA_TIMOUT$' \
    'host small put +staged$' 'host large put +staged$' 'rdma_alloc memory +direct$' \
    'host halo +direct$' \
    'halo +ok$' 'device memory +skipped' '^The self-test passed'
  [[ $(<"$work/trace-0") == "the job's" ]] || fail "a trace was overwritten"
  diff <(grep -oP '^  \KRDMA_\w+' "$work/said" | sort) \
    <(grep -oP '^\| .\KRDMA_\w+(?=. \|.* \| (yes|no) \|)' "$top_srcdir/doc/settings.md" | sort)
}

# The copy of the library differs in one of its strings. Libtool keeps the real program in .libs.
loads_another_library() {
  local built=$top_builddir/lib/.libs/librdma.so.0 info=$top_builddir/tools/info/.libs/rdma-info
  [[ -e $built ]] || skip "configured without a shared library"
  mkdir "$work/other"
  LC_ALL=C sed 's/plain copies/other copies/' "$built" >"$work/other/librdma.so.0"
  LD_LIBRARY_PATH=$work/other${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} reports 0 alone \
    "file +$work/other/librdma.so.0\$" 'to itself +self: other copies$' 'self-test passed'
}

# on_standin PATTERN...
on_standin() {
  local -x RDMA_DEVICE_BACKEND=cuda RDMA_DEVICE_LIBRARY=$top_builddir/tests/support/standin/cuda.so
  [[ -e $RDMA_DEVICE_LIBRARY ]] || skip "the stand-in for CUDA is not built"
  reports 0 2 'self-test passed' "$@"
}

check "on one node" on_one_node
check "reports on the library that is loaded" loads_another_library
check "a wrong argument" ends_with 2 "usage: mpiexec" "$info" --frobnicate
if [[ -z ${TEST_QUICK:-} ]]; then
  RDMA_ON_ERROR=abort RDMA_TRANSPORT=$'tcp\e' check "a bad setting" reports 1 alone \
    'library +[A-Z]' 'RDMA_TRANSPORT +"tcp " is invalid' '^rdma_init FAILED'
  check "on two nodes" reports 0 2x2 'count +2$' 'host1: 2 processes.*\[pids 2-3\]' \
    'to other nodes +(rma: windows|msg: messages) were faster$' \
    'timed +windows [0-9.]+ us, messages [0-9.]+ us' 'self-test passed' \
    'host halo +direct +\[pids 0, 2\]$' '^ +message +\[pids 1, 3\]$' 'host halo +message$' \
    'that pid is +on another host$'
  check "on devices" on_standin 'device small put +device IPC' 'device large put +device IPC$' \
    'device halo +device IPC, with kernels$' 'kernels +loaded$'
  STANDIN_IPC=0 STANDIN_FAIL=module check "on devices that have neither IPC nor kernels" on_standin \
    'device small put +bounced$' 'device large put +bounced$' 'device halo +host packed$' \
    'kernels +0 of [0-9]+ loaded: cuModule' 'IPC refused an export +[a-z]'
  RDMA_DEVICE_BACKEND=auto check "with whatever device there is" reports 0 alone \
    'device memory +(ok|skipped)' 'self-test passed'
fi
finish
