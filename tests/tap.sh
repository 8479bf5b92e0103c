# shellcheck shell=bash
# What tests that are scripts share: TAP, and a scratch directory.

work=$(mktemp -d) || exit
trap 'rm -rf "$work"' EXIT
readonly SKIPPED=77
number=0 failures=0

# check NAME COMMAND...: the command runs in a subshell, in which any failure ends it.
check() {
  local name="$((++number)) - $1"
  shift
  (
    set -e
    "$@"
  ) >"$work/output" 2>&1
  case $? in
    0) echo "ok $name" ;;
    "$SKIPPED") echo "ok $name # SKIP $(tail -n 1 "$work/output")" ;;
    *)
      failures=$((failures + 1))
      echo "not ok $name"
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
