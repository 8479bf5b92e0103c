#!/usr/bin/env bash
# Read-only memory, file mappings and a low ulimit -l, over real verbs in an emulated machine.
# "make check-verbs" runs this. The machine starts once, and runs a job for each transport.
set -uo pipefail
: "${top_srcdir:?run this through make}" "${top_builddir:?}"
# shellcheck source=tests/support/tap.sh
source "$top_srcdir/tests/support/tap.sh"
# A setting, and groups of check-rdma. The last job has auto choose windows.
jobs=("RDMA_TRANSPORT=rma pinning pinning-limits" "RDMA_TRANSPORT=msg pinning pinning-limits" "TEST_FAR=rma pinning")

run_jobs() {
  local tool
  for tool in qemu-system-x86_64 busybox cpio; do
    command -v "$tool" || skip "$tool is not installed"
  done
  [[ $(command -v "${MPIEXEC:-none}") == /usr/* ]] || skip "the MPI is not in /usr"
  mkdir "$work/guest"
  cp "$top_builddir/tests/check-rdma" "$work/guest"
  # With CAP_IPC_LOCK, ulimit -l would mean nothing.
  # shellcheck disable=SC2016 # the guest's shell expands these
  "$top_srcdir/tools/on-verbs" "$work/guest" \
    setpriv --bounding-set -ipc_lock --inh-caps -ipc_lock bash -c 'for job; do
      {
        env "${job%% *}" TEST_FILES=/results timeout 90 "$0" -n 2 ./check-rdma --inside ${job#* }
        echo "exit status $? at $SECONDS s"
      } 2>&1 | tail -n 40 | sed "s/^/$job: /"
    done' "$MPIEXEC" "${jobs[@]}" | tee "$work/said"
}

has_passed() {
  [[ -e $work/said ]] || skip "the machine did not run"
  grep "^$1: " "$work/said"
  grep -q "^$1: exit status 0 " "$work/said"
}

check "the machine runs, and sends packets" run_jobs
for job in "${jobs[@]}"; do
  check "over verbs, $job" has_passed "$job"
done
finish
