#!/usr/bin/env bash
# Tests the Fortran module.
# shellcheck source=tests/bindings/common.sh
source "${top_srcdir:?run this through make check}/tests/bindings/common.sh"
require "${MPIFC:-}" Fortran
read -ra fortran <<<"$MPIFC"
read -ra c <<<"${MPICC:?}"

for count in $(counts); do
  suite "$count" tests/bindings/fortran/check-fortran host
done
# Vendors' runtimes keep memory until the process ends.
ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0 suite 2 tests/bindings/fortran/check-fortran device

stopped() {
  failed_with "rdma[1]: rdma_send: " && [[ $output == *"has no status"* && $output != *passed* ]]
}
RDMA_ON_ERROR=silent launch 2 tests/bindings/fortran/check-fortran stop
verdict "an error with no status ends the job, with the message" stopped

launch 3 examples/fortran/ring
verdict "example ring" succeeded_with "pid 0 of 3 received 2"
if [[ ${MPI_MODULES:-} == yes ]]; then
  ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0 suite 3 tests/bindings/fortran/communicators communicators
  for count in $(counts); do
    for example in three-fields staggered; do
      launch "$count" "examples/fortran/$example"
      verdict "example $example, -n $count" succeeded_with "processes: $count, error"
    done
  done
else
  echo "ok $((++number)) # SKIP this compiler cannot use the modules mpi and mpi_f08"
fi

cd "$work" || exit
refused=$top_srcdir/tests/bindings/fortran/refused.f90
capture "${fortran[@]}" -w -I"$top_builddir" -c "$refused"
verdict "the compiler refuses a temporary that would be written" complains_of "$refused" "! no"

# The module repeats the headers, so compare the two by name.
headers=("$top_srcdir"/include/rdma{,_halo,_device,_cuda,_hip,_opencl}.h)
declarations=$(sed -E 's|/\*.*||; /^ *\*/d' "${headers[@]}")
constants=$(grep -oE '\<RDMA_[A-Z0-9_]+' <<<"$declarations" | grep -vE '^RDMA_(API|VERSION)' | sort -u)
types=(slot dim message exact grid field face box pencils list)
kinds() {
  awk -f "$top_srcdir/tests/bindings/fortran/kinds.awk" "$@" | sort -u
}
kinds "$top_srcdir/doc/fortran.md" >documented
kinds "$top_srcdir"/bindings/fortran/{rdma.f90,{types,core,irregular,collective,halo,device}.fi} >declared
capture diff documented declared
has_all_kinds() {
  ((status == 0)) && grep -qx 'rdma_box_t c_int array' declared
}
verdict "doc/fortran.md gives the kind of every integer" has_all_kinds

# A slot is no struct in C.
members=$(grep -vE '^(argument|rdma_slot_t) ' documented)
{
  printf '#include "%s"\n' "${headers[@]}" stddef.h stdio.h
  echo 'int main(void) {'
  for name in $constants; do
    printf 'printf("%s %%d\\n", (int)%s);\n' "$name" "$name"
  done
  for name in "${types[@]}"; do
    printf 'printf("%s %%zu\\n", sizeof(rdma_%s_t));\n' "$name" "$name"
  done
  while read -r type _ name; do
    printf 'printf("%s %%zu %%zu T\\n", offsetof(%s, %s), sizeof(((%s *)0)->%s));\n' \
      "$type.$name" "$type" "$name" "$type" "$name"
  done <<<"$members"
  echo '}'
} >values.c
{
  printf 'use %s\n' iso_c_binding rdma
  echo implicit none
  for name in "${types[@]}"; do
    echo "type(rdma_${name}_t), target :: a_rdma_${name}_t"
  done
  for name in $constants; do
    echo "print '(a, i0)', '$name ', $name"
  done
  for name in "${types[@]}"; do
    echo "print '(a, i0)', '$name ', c_sizeof(a_rdma_${name}_t)"
  done
  while read -r type kind name; do
    echo "print '(a, 2(1x, i0), 1x, l1)', '$type.$name', &"
    echo "transfer(c_loc(a_$type%$name), 0_c_intptr_t) - &"
    echo "transfer(c_loc(a_$type), 0_c_intptr_t), &"
    echo "c_sizeof(a_$type%$name), kind(a_$type%$name) == $kind"
  done <<<"$members"
  echo end
} >values.f90
compare_values() {
  "${c[@]}" -I"$top_srcdir/include" values.c -o c-values && ./c-values >c.txt &&
    "${fortran[@]}" -I"$top_builddir" values.f90 -o fortran-values && ./fortran-values >fortran.txt &&
    diff c.txt fortran.txt && cat c.txt
}
capture compare_values
verdict "constants, sizes and members are those of C" succeeded_with "rdma_box_t.array 152 4 T"

# Optional arguments stand for some calls. Others serve bindings like this one, or rdma-info.
{
  grep -oE '^RDMA_API .*\<rdma_[a-z0-9_]+\(' <<<"$declarations" | grep -oE 'rdma_[a-z0-9_]+\($' |
    grep -vE '_as\(|^rdma_(report_error|init_with_handler|describe)\(' |
    sed 's/\(.*\)(/use rdma, only: \1/'
  echo end
} >calls.f90
capture "${fortran[@]}" -I"$top_builddir" -c calls.f90
has_all_calls() {
  ((status == 0)) && grep -q rdma_halo_swap calls.f90
}
verdict "every call of C has its namesake" has_all_calls
finish
