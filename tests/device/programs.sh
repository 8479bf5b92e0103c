# shellcheck shell=bash
# How the programs that use a device are run and judged, on a stand-in or on hardware.
# shellcheck source=tests/support/tap.sh
source "${top_srcdir:?run this through make}/tests/support/tap.sh"
: "${top_builddir:?}" "${MPI_RUN:?}"
export RUN_SECONDS=${RUN_SECONDS:-60}

# use_device NAME: one of the values of TEST_DEVICE.
use_device() {
  export RDMA_DEVICE_BACKEND=${1#standin-}
  heat=examples/device/heat-cuda
  if [[ $1 == standin-* ]]; then
    export RDMA_DEVICE_LIBRARY=$top_builddir/tests/support/standin/$RDMA_DEVICE_BACKEND.so
    heat=tests/support/standin/heat-cuda
  fi
}

# says PATTERN PROCESSES PROGRAM [ARGS]: the job succeeds, and a line of its output matches.
says() {
  [[ -n ${MPIEXEC:-} ]] || skip "configure found no MPI launcher"
  [[ -x $top_builddir/$3 ]] || skip "$3 was not built; see the summary of configure"
  [[ -e ${RDMA_DEVICE_LIBRARY:-/} ]] || skip "configure found no headers for the stand-in"
  "$MPI_RUN" "$MPIEXEC" "$2" "$top_builddir/$3" "${@:4}" | tee "$work/job"
  grep -Eq "$1" "$work/job" || fail "no line matches: $1"
}

# Each of these takes the number of processes first.
heat() {
  [[ $RDMA_DEVICE_BACKEND == cuda ]] || skip "the back end is not CUDA"
  says " on $1 processes .*, correct\$" "$1" "$heat" "${@:2}"
}

pencils() {
  unset RDMA_DEVICE_BACKEND RDMA_DEVICE_LIBRARY
  says " on $1 processes \([1-9][0-9]* OpenMP devices\): correct\$" "$1" examples/device/pencils
}

openmp() {
  unset RDMA_DEVICE_BACKEND RDMA_DEVICE_LIBRARY
  says " on $1 processes: correct\$" "$1" tests/device/openmp
}

# python_arrays LIBRARY: one of the names in tests/bindings/python/jobs/devices/libraries.py.
python_arrays() {
  local said=$work/$1.said
  unset RDMA_DEVICE_BACKEND RDMA_DEVICE_LIBRARY
  [[ -n ${PYTHON:-} ]] || skip "rdma4py was not built"
  "$PYTHON" -c 'import numpy, pytest' 2>/dev/null || skip "$PYTHON lacks NumPy or pytest"
  TEST_ARRAYS=$1 RDMA_TIMEOUT=30 OMP_NUM_THREADS=1 PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 RUN_BYTES=20000 \
    TMPDIR=$(mktemp -d -p "$work") "$MPI_RUN" "$MPIEXEC" 2 "$PYTHON" -u -m pytest -q -rfEs \
    -p no:cacheprovider --color=no --tb=short --maxfail=6 -o faulthandler_timeout=60 \
    "$top_srcdir/tests/bindings/python/jobs/devices/library_arrays.py" | tee "$said"
  grep -q ' passed' "$said" || skip "$(sed -n '/^SKIPPED/{s/^[^:]*:[0-9]*: //p;q}' "$said")"
}

bench() {
  says '^put [0-9]+ x [0-9]+( MiB)?( +[0-9.]+){4} ' 2 tools/bench/rdma-bench devices "$@"
}

bench_alone() {
  says '^[a-z].*( +([0-9.]+|-)){5}$' 1 tools/bench/rdma-bench one-device "$@"
}

bench_busy_stream() {
  says '^by messages( +[0-9.]+){7}$' 2 tools/bench/rdma-bench busy-stream "$@"
}
