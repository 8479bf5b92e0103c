# shellcheck shell=bash
# Lints what the general checks cannot: the C++, and the C side of the Fortran module.

PACKAGES+=(g++ gfortran)
TIDY_SKIP+=('bindings/fortran/*')
LINTS+=(check_tidy_cxx check_tidy_fortran)
QUICK_ON_MPICH+=(tests/bindings/cxx/test tests/bindings/fortran/test tests/packaging/wrappers)

# The tests instantiate every template of the headers. One of them is meant not to compile.
# The analyser would spend most of its time inside the standard library.
check_tidy_cxx() {
  sources '*.cpp' | grep -zvxF tests/bindings/cxx/refused.cpp |
    tidy mpich -std=c++17 -Xclang -analyzer-config -Xclang mode=shallow
}

check_tidy_fortran() {
  local descriptors
  descriptors=$(gfortran -print-file-name=include/ISO_Fortran_binding.h) || return
  printf '%s\0' bindings/fortran/*.c | tidy mpich -idirafter "${descriptors%/*}"
}
