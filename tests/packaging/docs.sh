#!/usr/bin/env bash
# Builds the complete programs in the README and doc/*.md against an installed tree, runs each on 3
# processes, and prints TAP. A program must end with status 0, and print each line of the "output"
# block that follows it. Python's use the package of the build. With TEST_QUICK=1, only the README is
# read.
# shellcheck source-path=SCRIPTDIR
set -uo pipefail
source "$(dirname "$0")/common.sh"
DESTDIR=$work/stage
source "$(dirname "$0")/users.sh"

# compile FILE: makes ./program.
compile() {
  local language package=rdma strict=(-O2 -Wall -Wextra -Werror)
  case $1 in
    *.c) language=C strict+=(-std=c11) ;;
    *.cpp) language=CXX strict+=(-std=c++17 -DOMPI_SKIP_MPICXX) ;;
    *.f90) language=Fortran package=rdma-fortran strict+=(-std=f2018 -Wno-compare-reals) ;;
    *) fail "mark the block as c, cpp, fortran or python" ;;
  esac
  ! grep -q '^#include .bsp\.h' "$1" || package=rdma-bsp
  need_language "$language"
  flags_for "$package" "${linkages[0]}"
  mpi "$language" "${strict[@]}" -o program "$1" "${flags[@]}" -lm
}

# works FILE REASON: only builds it if there is a reason.
works() {
  local program=(./program)
  cd "$work" || exit
  if [[ $1 == *.py ]]; then
    [[ -n ${PYTHON:-} ]] || skip "configured without Python"
    # Unbuffered, a line and its end are two writes, between which other processes' lines come.
    program=(env -u PYTHONUNBUFFERED "$PYTHON" "$1")
  else
    compile "$1"
  fi
  [[ -z $2 ]] || skip "built, but not run: $2"
  launch 3 "${program[@]}" | tee printed
  [[ ! -e $1.output ]] || ! grep -vxFf printed "$1.output" || fail "That was not printed."
}

stage
pages=("$top_srcdir/README")
[[ ${TEST_QUICK:-} == 1 ]] || pages+=("$top_srcdir"/doc/*.md)
for page in "${pages[@]}"; do
  while read -r -u 3 line file reason; do
    check "the program at ${page#"$top_srcdir/"}:$line" works "$file" "$reason"
  done 3< <(awk -v prefix="$work/${page##*/}" -f "$top_srcdir/tests/packaging/docs.awk" "$page")
done
((number > 0)) || fail "no program was found"
finish
