#!/usr/bin/env bash
# What the diagnostics write for people and for other programs: traces, the summary, NVTX ranges.
set -uo pipefail
: "${top_srcdir:?run this through make}" "${top_builddir:?}" "${MPI_RUN:?}"
if [[ -z ${MPIEXEC:-} ]]; then
  echo "1..0 # SKIP configure found no MPI launcher"
  exit 0
fi
# shellcheck source=tests/support/tap.sh
source "$top_srcdir/tests/support/tap.sh"
export RUN_SECONDS=${RUN_SECONDS:-60}

write_reports() {
  TEST_DIR=$work "$MPI_RUN" "$MPIEXEC" 2 "$top_builddir/tests/check-rdma" --inside traces |
    tee "$work/said"
}

# holds FILE FILTER...: the file is strict UTF-8 and JSON, and each filter is true of its events.
holds() {
  local filter
  command -v jq || skip "jq is not installed"
  iconv -f UTF-8 -t UTF-16 "$work/$1" >/dev/null
  for filter in "${@:2}"; do
    jq -e "def named(\$n): map(select(.name == \$n)); .traceEvents | $filter" "$work/$1" ||
      fail "false: $filter"
  done
}

says() {
  local words
  for words; do
    [[ $(grep -cF "$words" "$work/said") == 1 ]] || fail "it does not say once: $words"
  done
}

has_ranges() {
  local profiler=$top_builddir/tests/diag/.libs/profiler.so
  [[ -e $profiler ]] || skip "needs NVTX's header and shared libraries"
  NVTX_INJECTION64_PATH=$profiler "$MPI_RUN" "$MPIEXEC" 2 "$top_builddir/examples/ring" |
    tee "$work/said"
  says 'thread rank 0' 'thread rank 1' 'push rank 0: rdma_fence' 'push rank 1: rdma_fence'
  [[ $(grep -c '^push' "$work/said") == "$(grep -c '^pop' "$work/said")" ]]
}

check "a job writes traces, and refuses paths that it cannot write" write_reports
check "a trace has a span for each fence, on a track for each context" holds main-1.json \
  'named("process_name") | map(.args.name) == ["rank 1"]' \
  'named("thread_name") | map(.args.name[11:]) == ["pid 1 of 2", "pid 0 of 1", "pid 1 of 2"]' \
  'named("rdma_fence") | length == 1004 and (map(.tid) | unique | length) == 2' \
  'named("rdma_fence")[3].args == {superstep: 3, sent: 11, received: 10}' \
  'named("rdma_fence_peers") | length == 1' \
  '[named("rdma_fence_peers_begin"), named("rdma_halo_swap_begin")] | map(length) == [1, 1]' \
  '[named("rdma_fence"), named("wait")[:1004]] | transpose |
    all(.[0].ts <= .[1].ts and .[1].ts + .[1].dur <= .[0].ts + .[0].dur + 0.001)'
check "names and errors stay text" holds main-0.json \
  'named("rdma_set_region_name")[0].args.text ==
    "slot 0 \"\"}]\\\n\u0001 \u00e9 \ufffd \ufffd\ufffd\ufffd %s \ufffd\ufffd\""' \
  'named("error")[0].args.text | contains("no pid 99")'
check "a trace has the collectives, the atomics and a thread queue's error" holds kinds-0.json \
  '[named("rdma_allreduce")[], named("rdma_allgather")[]] | map(.args.bytes) == [12, 8]' \
  'named("rdma_fence") | map(.args) == [{superstep: 1, sent: 16, received: 16, atomics: 3}]' \
  'named("error")[0].args.text | contains("no pid 77")'
check "a trace that the disk cuts short still opens" holds cut-0.json \
  'named("rdma_fence") | length > 0 and length < 1000'
check "that is reported once" says 'cut-0.json: File too large; the trace ends here'
check "RDMA_STATS prints one summary" says \
  'rdma stats: processes 2, supersteps 2, halo exchanges 1' \
  'rdma stats: collectives 1, atomics 0' \
  'rdma stats: h-relation in bytes: largest 1000, mean 500 ' \
  'rdma stats: bytes by path: direct 128, staged 1200, window 0, message 0' \
  'rdma stats: fences, on a node: staged 1200: 0 from 1; 1 from 0' \
  'rdma stats: plan 1 "u %s ", on a node: direct 128: 0 to 1; 1 to 0' \
  'the slowest is pid 1,'
check "a profiler gets ranges with the rank's name" has_ranges
finish
