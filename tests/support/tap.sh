# shellcheck shell=bash
# What tests that are scripts share: TAP, and a scratch directory.

work=$(mktemp -d) || exit
trap 'rm -rf "$work"' EXIT
readonly SKIPPED=77
number=0 failures=0

# Sets `lap` to the time since the last call, as in " (1.2 s)".
take_lap() {
  local now=${EPOCHREALTIME:-${SECONDS}000000} tenths
  now=$((10#${now//[^0-9]/}))
  tenths=$(((now - ${lap_start:-now} + 50000) / 100000))
  lap=" ($((tenths / 10)).$((tenths % 10)) s)" lap_start=$now
}
take_lap

# check NAME COMMAND...: the command runs in a subshell, in which any failure ends it.
check() {
  local name="$((++number)) - $1"
  shift
  (
    set -e
    "$@"
  ) >"$work/output" 2>&1
  local status=$?
  take_lap
  case $status in
    0) echo "ok $name$lap" ;;
    "$SKIPPED") echo "ok $name # SKIP $(tail -n 1 "$work/output")" ;;
    *)
      failures=$((failures + 1))
      echo "not ok $name$lap"
      sed 's/^/# /' "$work/output"
      ;;
  esac
}

finish() {
  echo "1..$number"
  ((failures == 0))
}

skip() {
  echo "$1"
  exit "$SKIPPED"
}

fail() {
  echo "$1"
  exit 1
}

# Fails if the command prints anything, or fails itself.
finds_nothing() {
  local found
  found=$("$@")
  [[ -z $found ]] || fail "$found"
}

# ends_with STATUS WORDS COMMAND...: however the command breaks its lines, it says the words.
ends_with() {
  local output status=0
  output=$("${@:3}" 2>&1) || status=$?
  echo "$output"
  ((status == $1)) || fail "the exit status is $status, not $1"
  [[ $(tr -s ' \n' ' ' <<<"$output") == *"$2"* ]] || fail "it does not say: $2"
}
