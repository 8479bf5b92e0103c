#!/usr/bin/env bash
# However its processes exit, a job keeps its output or reports a failure.
set -uo pipefail
: "${top_srcdir:?run this through make check}" "${top_builddir:?}" "${MPI_RUN:?}"
[[ -n ${MPICXX:-} ]] || { echo "1..0 # SKIP configured without C++" && exit; }
[[ -n ${MPIEXEC:-} ]] || { echo "1..0 # SKIP configure found no MPI launcher" && exit; }

export RUN_SECONDS=${RUN_SECONDS:-60}
readonly program=$top_builddir/tests/bindings/cxx/exits
# shellcheck source=tests/bindings/at_once.sh
source "$top_srcdir/tests/bindings/at_once.sh"

# finishes WAY
finishes() {
  launch 3 "$program" "$1"
  [[ $output != *"no sessions"* ]] || skip "this MPI has no sessions" || return
  ((status == 0)) && [[ $output == *"the results"* ]]
}

# fails WAY COUNT STATUS WORDS. The job leaves MPI running, whose memory the leak checker would report.
fails() {
  ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0 launch "$2" "$program" "$1"
  ((status == $3)) && [[ $output == *"$4"* ]]
}

has_whole_lines() {
  launch 2 "$program" lines
  ((status == 0 && $(grep -cx 'begun, ended' <<<"$output") == 2))
}

# with NAME=VALUE COMMAND...
with() {
  export "${1?}"
  "${@:2}"
}

check "an exit inside a split fence and an exchange" finishes in-flight
check "a global object holds the context" finishes global
check "one process returns 7, which ends the job" fails failure 3 7 "last words"
check "the status is that of the process that failed first" fails failure-first 3 7 "a follower"

if [[ ${TEST_QUICK:-} != 1 ]]; then
  check "the context is live" finishes live
  check "the program starts MPI and never finalises it" finishes own-mpi
  check "an earlier exit handler closes the context" finishes atexit-before
  check "a later one does" finishes atexit-after
  check "one process leaves two contexts that the others still use" finishes first
  check "forked children exit" finishes fork
  check "some processes of a session create a context" finishes session
  check "MPI uses TCP within one host" with UCX_TLS=self,tcp finishes at-once
  check "another thread is blocked in reading a stream" finishes reader
  check "which does not hold a failed job either" fails failure-reader 2 7 "last words"
  check "the first failure's status wins after an earlier mismatch" \
    fails failure-first-later 3 7 "a follower"
  check "and after one in its own exit handler" fails failure-first-atexit 3 7 "a follower"
  check "a slow process can report that rdma_init failed" fails failure-init 2 7 "last words"
  check "lines of output stay whole" has_whole_lines
  check "RDMA_TIMEOUT does not limit what follows a context" with RDMA_TIMEOUT=3 finishes work-on
  check "status 0 after a final error fails the job" \
    with RDMA_TIMEOUT=3 fails timeout 2 1 "a context cannot be closed"
  check "so does an exit from a signal handler in a fence" fails signal 2 1 "exits during a call"
  check "an exit handler that waits does not hold a failed job" fails failure-atexit 2 7 ""
  check "nor does one that calls MPI_Finalize" fails failure-finalize 2 7 "last words"
  check "an exit with transfers in flight, on windows" with RDMA_TRANSPORT=rma finishes in-flight
  check "and on messages" with RDMA_TRANSPORT=msg finishes in-flight
fi
finish
