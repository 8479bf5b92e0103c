#!/usr/bin/env bash
# Each kind of row of the Python benchmark runs, with every way of doing it.
set -uo pipefail
# shellcheck source=tools/bench/expect.sh
source "${top_srcdir:?run this through make}/tools/bench/expect.sh"

# The first command starts no MPI.
rows() {
  [[ -n ${PYTHON:-} && -n ${MPIEXEC:-} ]] || skip "configured without Python or a launcher"
  run "$PYTHON" -c 'import mpi4py, rdma4py; mpi4py.rc.initialize = False; import mpi4py.MPI
print("mpi4py", mpi4py.__version__)'
  ! grep -Eq "No module named 'mpi4py|mpi4py uses |cannot load MPI|^mpi4py [0-3]\." "$work/said" ||
    skip "there is no mpi4py 4 for this MPI"
  run "$MPI_RUN" "$MPIEXEC" 2 "$PYTHON" "$top_srcdir/benchmarks/python" --seconds 0 \
    --only put fence allreduce '2^16' 'star fastest 8^3' 'box slowest 8^3'
  expect 0 3 "^(put 8|put_at 8|empty fence)( +$figure){6} " \
    6 "^(put as store|fence as barrier|allreduce 1 x 8|histogram 2\^16|halo .* 8\^3)( +$time){6} "
}

check "the rows are timed" rows
finish
