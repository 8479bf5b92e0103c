#!/usr/bin/env bash
# Tests <rdma.hpp>.
# shellcheck source=tests/bindings/common.sh
source "${top_srcdir:?run this through make check}/tests/bindings/common.sh"
require "${MPICXX:-}" C++

for count in $(counts); do
  suite "$count" tests/bindings/cxx/check-cxx all
done

if [[ ${TEST_QUICK:-} != 1 ]]; then
  RDMA_TRANSPORT=rma suite 2 tests/bindings/cxx/check-cxx all
  RDMA_TRANSPORT=msg RDMA_DENSE_MAX=0 RDMA_CHECK=1 suite 4 tests/bindings/cxx/check-cxx all
fi

launch 3 tests/bindings/cxx/check-cxx finalize
verdict "one process unwinds and finalises MPI: the others throw" succeeded_with "finished on 3"
ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0 launch 3 tests/bindings/cxx/check-cxx exit
verdict "one process unwinds and exits: the job ends with its message" failed_with "thrown alone"

launch 3 examples/cxx/ring
verdict "example ring" succeeded_with "pid 0 of 3 received 2"

refused=$top_srcdir/tests/bindings/cxx/refused.cpp
read -ra compiler <<<"$MPICXX"
[[ $("${compiler[@]}" --version) != *clang* ]] || compiler+=(-ferror-limit=0)
capture "${compiler[@]}" -std=c++17 -w -fsyntax-only -I"$top_srcdir/include" "$refused"
verdict "each mistake is refused by the compiler" complains_of "$refused" "/* no:"

# Compilers quote source lines too, so only their own lines count.
says() {
  (($(grep -cE "error: .*rdma: .*$2" <<<"$output") >= $1))
}
while read -r times words; do
  verdict "the compiler says: $words" says "$times" "$words"
done < <(sed -n 's|.*/\* no: \(.*\) \*/|\1|p' "$refused" | sort | uniq -c)
finish
