# shellcheck shell=bash
# What the tests of the C++ and Fortran interfaces share. They print TAP.
set -uo pipefail
: "${top_builddir:?run this through make check}" "${top_srcdir:?}" "${MPI_RUN:?}"

export RUN_SECONDS=${RUN_SECONDS:-60}
# shellcheck source=tests/support/tap.sh
source "$top_srcdir/tests/support/tap.sh"
output='' status=0

# require COMPILER LANGUAGE
require() {
  [[ -n $1 ]] || { echo "1..0 # SKIP configured without $2" && exit; }
  [[ -n ${MPIEXEC:-} ]] || { echo "1..0 # SKIP configure found no MPI launcher" && exit; }
}

# capture COMMAND...: sets output and status.
capture() {
  output=$("$@" 2>&1)
  status=$?
}

# launch COUNT PROGRAM [ARGS]
launch() {
  capture "$MPI_RUN" "$MPIEXEC" "$1" "$top_builddir/$2" "${@:3}"
}

# verdict NAME COMMAND...: passes if the command succeeds, and else shows the latest output.
verdict() {
  number=$((number + 1))
  "${@:2}" && take_lap && echo "ok $number - $1$lap" && return
  take_lap
  echo "not ok $number - $1$lap"
  printf '%s\nexit status %d\n' "$output" "$status" | sed 's/^/# /'
}

# succeeded_with WORDS
succeeded_with() {
  ((status == 0)) && [[ $output == *"$1"* ]]
}

# failed_with WORDS: the job failed by itself, and not by the time limit.
failed_with() {
  ((status != 0 && status != 124 && status != 137)) && [[ $output == *"$1"* ]]
}

# suite COUNT PROGRAM NAME: one result for each test that the program reports, and one for its end.
suite() {
  local line
  launch "$@"
  while IFS= read -r line; do
    case $line in
      "passed: "*) echo "ok $((++number)) - ${line#*: }, -n $1" ;;
      "skipped: "*) echo "ok $((++number)) # SKIP ${line#*: }" ;;
    esac
  done <<<"$output"
  verdict "suite $3 ends, -n $1" succeeded_with "finished on $1"
}

# The process counts: with one, both neighbours are the same process.
counts() {
  if [[ ${TEST_QUICK:-} == 1 ]]; then echo 3; else echo 1 3; fi
}

# complains_of FILE MARK: the compiler's output names the lines of FILE that hold MARK, and no other.
complains_of() {
  local marked named
  marked=$(grep -nF "$2" "$1" | grep -v '^1:' | cut -d : -f 1)
  named=$(grep -v ' from .*[,:]$' <<<"$output" | grep -oE "${1##*/}:[0-9]+" | cut -d : -f 2 | sort -nu)
  ((status != 0)) && [[ $marked == "$named" ]]
}
