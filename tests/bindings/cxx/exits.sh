#!/usr/bin/env bash
# However its processes exit, a job keeps its output or reports a failure.
# shellcheck source=tests/bindings/common.sh
source "${top_srcdir:?run this through make check}/tests/bindings/common.sh"
require "${MPICXX:-}" C++

ended_with() {
  ((status == $1)) && [[ $output == *"$2"* ]]
}

has_whole_lines() {
  ((status == 0 && $(grep -cx 'begun, ended' <<<"$output") == 2))
}

# finishes WAY NAME
finishes() {
  launch 3 tests/bindings/cxx/exits "$1"
  if [[ $output == *"no sessions"* ]]; then
    echo "ok $((++number)) # SKIP this MPI has no sessions"
  else
    verdict "$2" ended_with 0 "the results"
  fi
}

finishes in-flight "an exit inside a split fence and an exchange"
finishes global "a global object holds the context"
# A job that fails leaves MPI running, whose memory the leak checker would report.
unchecked=${ASAN_OPTIONS:-}:detect_leaks=0
ASAN_OPTIONS=$unchecked launch 3 tests/bindings/cxx/exits failure
verdict "one process returns 7, which ends the job" ended_with 7 "last words"
ASAN_OPTIONS=$unchecked launch 3 tests/bindings/cxx/exits failure-first
verdict "the status is that of the process that failed first" ended_with 7 "a follower"

if [[ ${TEST_QUICK:-} != 1 ]]; then
  finishes live "the context is live"
  finishes own-mpi "the program starts MPI and never finalises it"
  finishes atexit-before "an earlier exit handler closes the context"
  finishes atexit-after "a later one does"
  finishes first "one process leaves two contexts that the others still use"
  finishes fork "forked children exit"
  finishes session "some processes of a session create a context"
  UCX_TLS=self,tcp finishes at-once "MPI uses TCP within one host"
  finishes reader "another thread is blocked in reading a stream"
  ASAN_OPTIONS=$unchecked launch 2 tests/bindings/cxx/exits failure-reader
  verdict "which does not hold a failed job either" ended_with 7 "last words"
  ASAN_OPTIONS=$unchecked launch 3 tests/bindings/cxx/exits failure-first-later
  verdict "the first failure's status wins after an earlier mismatch" ended_with 7 "a follower"
  ASAN_OPTIONS=$unchecked launch 3 tests/bindings/cxx/exits failure-first-atexit
  verdict "and after one in its own exit handler" ended_with 7 "a follower"
  ASAN_OPTIONS=$unchecked launch 2 tests/bindings/cxx/exits failure-init
  verdict "a slow process can report that rdma_init failed" ended_with 7 "last words"
  launch 2 tests/bindings/cxx/exits lines
  verdict "lines of output stay whole" has_whole_lines
  RDMA_TIMEOUT=3 finishes work-on "RDMA_TIMEOUT does not limit what follows a context"
  RDMA_TRANSPORT=rma finishes in-flight "an exit with transfers in flight, on windows"
  RDMA_TRANSPORT=msg finishes in-flight "and on messages"
  ASAN_OPTIONS=$unchecked RDMA_TIMEOUT=3 launch 2 tests/bindings/cxx/exits timeout
  verdict "status 0 after a final error fails the job" ended_with 1 "a context cannot be closed"
  ASAN_OPTIONS=$unchecked launch 2 tests/bindings/cxx/exits signal
  verdict "so does an exit from a signal handler in a fence" ended_with 1 "exits during a call"
  ASAN_OPTIONS=$unchecked launch 2 tests/bindings/cxx/exits failure-atexit
  verdict "an exit handler that waits does not hold a failed job" ended_with 7 ""
  ASAN_OPTIONS=$unchecked launch 2 tests/bindings/cxx/exits failure-finalize
  verdict "nor does one that calls MPI_Finalize" ended_with 7 "last words"
fi
finish
