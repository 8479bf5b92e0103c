#!/usr/bin/env bash
# Tests rdma4py. Every process of a job runs test_*.py; one plain pytest runs jobs/, whose tests
# start jobs of their own. Arguments go to pytest.
export RUN_SECONDS=${RUN_SECONDS:-240}
# shellcheck source=tests/bindings/common.sh
source "${top_srcdir:?run this through make check}/tests/bindings/common.sh"
require "${PYTHON:-}" Python
"$PYTHON" -c 'import pytest' 2>/dev/null || { echo "1..0 # SKIP pytest is not installed" && exit; }

here=$top_srcdir/tests/bindings/python
export PYTHONPATH=$here${PYTHONPATH:+:$PYTHONPATH} PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
# Captured output would be lost with a process that aborts. A hang shows its stack before the limit.
pytest=("$PYTHON" -m pytest -qq -p results --color=no --capture=no --tb=short
  -o "faulthandler_timeout=$((RUN_SECONDS / 2))" "$@")
results=$work/results
cd "$work" || exit

all_finished() {
  ((status == 0 && $(grep -cx finished "$results") == $1))
}

# report TITLE PROCESSES COMMAND...: one result for each file that passes, for each test that fails
# or is skipped, and for the end of the run.
report() {
  local kind name
  : >"$results" && : >"$results.failures"
  TEST_RESULTS=$results capture "${@:3}"
  while read -r kind name; do
    case $kind in
      passed | skipped) echo "ok $((++number)) - $1: $name" ;;
      failed) echo "not ok $((++number)) - $1: $name" ;;
    esac
  done < <(sort -u "$results")
  output+=$'\n'$(<"$results.failures")
  verdict "$1: pytest ends" all_finished "$2"
}

# on PROCESSES [SETTING...]
on() {
  report "on $*" $((${1/x/*})) env "${@:2}" "$MPI_RUN" "$MPIEXEC" "$1" \
    "${pytest[@]}" --exitfirst --ignore="$here/jobs" "$here"
}

if [[ ${TEST_QUICK:-} == 1 ]]; then
  on 3
else
  on 1
  on 2
  on 3 RDMA_TRANSPORT=msg
  if "$MPI_RUN" "$MPIEXEC" 2x1 true >/dev/null; then
    on 2x2
  else
    echo "ok $((++number)) - on 2x2 # SKIP pretend hosts need root and iproute2"
    on 4
  fi
fi
report jobs 1 "${pytest[@]}" "$here/jobs"
finish
