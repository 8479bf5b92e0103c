# shellcheck shell=bash
# Replaces check, skip and finish of tap.sh by ones that run several tests at once, for jobs that
# spend most of their time asleep or waiting for their launcher.
# shellcheck source=tests/support/tap.sh
source "${top_srcdir:?}/tests/support/tap.sh"
readonly AT_ONCE=4
output='' status=0

# judge NAME COMMAND...
judge() {
  # Open MPI's jobs race to create and remove one directory in TMPDIR.
  export TMPDIR=$work/$number
  mkdir "$TMPDIR"
  take_lap
  "${@:2}" >"$TMPDIR/log" 2>&1
  local result=$?
  take_lap
  case $result in
    0) echo "ok $number - $1$lap" ;;
    "$SKIPPED") echo "ok $number - $1 # SKIP $(tail -n 1 "$TMPDIR/log")" ;;
    *) echo "not ok $number - $1$lap" && sed 's/^/# /' "$TMPDIR/log" ;;
  esac
}

# check NAME COMMAND...: starts one test. The results are printed at the end, in order.
check() {
  ((++number <= AT_ONCE)) || wait -n
  judge "$@" >"$work/$number.tap" &
}

skip() {
  echo "$1"
  return "$SKIPPED"
}

# launch COUNT PROGRAM [ARGS]: sets output and status.
launch() {
  output=$("$MPI_RUN" "$MPIEXEC" "$@")
  status=$?
  printf '%s\nexit status %d\n' "$output" "$status"
}

finish() {
  local test
  wait
  for ((test = 1; test <= number; test++)); do
    cat "$work/$test.tap"
  done
  echo "1..$number"
}
