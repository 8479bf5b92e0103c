# shellcheck shell=bash disable=SC2034 # the tests use these patterns
# What the tests of the benchmark programs share. They check the shape of the output, never a speed.
# The programs themselves check the data that they move.
: "${top_srcdir:?run this through make}" "${top_builddir:?}" "${MPI_RUN:?}"
# shellcheck source=tests/support/tap.sh
source "$top_srcdir/tests/support/tap.sh"
export OMPI_MCA_odls_base_sigkill_timeout=0

time='[0-9]+(\.[0-9]+)?'
figure="($time|-)"
work_row='^(empty|(put|get) [0-9]+ x [0-9]+( [KM]iB)?)'
halo_row='^(slowest|fastest) w[12] (8|32|64|128)\^3'

# run COMMAND...: keeps the output and the exit status for `expect`.
run() {
  status=0
  "$@" >"$work/said" 2>&1 || status=$?
  cat "$work/said"
}

# launch PROCESSES PROGRAM [ARGS]: runs a program of the build folder.
launch() {
  [[ $1 == alone || -n ${MPIEXEC:-} ]] || skip "configure found no MPI launcher"
  run "$MPI_RUN" "${MPIEXEC:-}" "$1" "$top_builddir/$2" "${@:3}"
}

# expect STATUS [COUNT PATTERN]...: each PATTERN matches COUNT lines of the latest output.
expect() {
  local found
  ((status == $1)) || fail "the exit status is $status, not $1"
  shift
  while (($#)); do
    found=$(grep -Ec -- "$2" "$work/said") || true
    ((found == $1)) || fail "$found lines, not $1, match: $2"
    shift 2
  done
}
