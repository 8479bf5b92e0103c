#!/usr/bin/env bash
# Checks which compilers and which launcher configure picks beside pretended MPIs, and prints TAP.
# With TEST_QUICK=1, only the first check.
# shellcheck source-path=SCRIPTDIR
set -uo pipefail
source "$(dirname "$0")/common.sh"
unset MPICXX MPIFC MPIEXEC CXX FC

# Links stand in for the sources, as configure refuses a tree that is itself configured.
mkdir "$work/source" || exit
ln -s "$top_srcdir"/{configure,bindings,build-aux,include,lib} "$work/source"

# wrapper NAME WORDS...: a command in ./bin that puts the words before its arguments.
wrapper() {
  printf '#!/bin/sh\nexec %s "$@"\n' "${*:2}" >"bin/$1"
  chmod +x "bin/$1"
}

enter_new_directory() {
  mkdir -p "$work/$number/bin"
  cd "$work/$number" || exit
}

# answers QUESTION ANSWER OPTION...: configure stops once it has answered.
answers() {
  local line
  line=$(../source/configure "${@:3}" 2>&1 | grep -m 1 "^checking for $1" || :)
  [[ ${line#*... } == "$2" ]] || fail "The answer is not $2: $line"
}

# An MPI with the header of ours and another library, as Intel's is to MPICH. Sets `relative` to the
# options that link it.
make_relative() {
  cat >banner.c <<'END'
#include <string.h>
int MPI_Get_library_version(char *text, int *length)
{
    *length = (int)strlen(strcpy(text, "A relative"));
    return 0;
}
END
  mpi C -shared -fPIC banner.c -o librelative.so
  relative="-Wl,--no-as-needed -L$PWD -Wl,-rpath,$PWD -lrelative"
  wrapper mpicc "${configured[MPICC]} $relative"
}

# picks_its_own LANGUAGE QUESTION FIRST-NAME SECOND-NAME OPTION
picks_its_own() {
  has_language "$1" || skip "configured without $1"
  local ours=${configured[${wrapper_of[$1]}]}
  enter_new_directory
  make_relative
  wrapper "$3" "$ours"
  answers "$2" none MPICC="$PWD/bin/mpicc" "$5"
  [[ ${TEST_QUICK:-} != 1 ]] || return 0
  wrapper "$4" "$ours $relative"
  answers "$2" "$PWD/bin/$4" MPICC="$PWD/bin/mpicc" "$5"
}

finds_launcher_of_abi() {
  [[ ${configured[MPIEXEC]} && ${configured[MPI_VENDOR]} != other ]] || skip "no known launcher"
  enter_new_directory
  wrapper mpicc_abi "${configured[MPICC]} -DMPI_ABI_VERSION=1"
  wrapper mpiexec "${configured[MPIEXEC]}"
  answers "the launcher" "$PWD/bin/mpiexec" MPICC="$PWD/bin/mpicc_abi" --without-{cxx,fortran}
}

# The header of the standard ABI, as far as the module's C side can tell.
builds_for_abi() {
  has_language Fortran || skip "configured without Fortran"
  local flags
  enter_new_directory
  cat >abi.h <<'END'
#include <mpi.h>
#undef MPI_Comm_f2c
#pragma GCC poison MPI_Fint MPI_Comm_f2c
#ifndef MPI_ABI_VERSION
#define MPI_ABI_VERSION 1
MPI_Comm MPI_Comm_fromint(int comm);
#endif
END
  read -ra flags <<<"${configured[FORTRAN_CPPFLAGS]}"
  mpi C -fsyntax-only -include abi.h -I"$top_srcdir"/{bindings,include,lib} "${flags[@]}" \
    "$top_srcdir"/bindings/fortran/*.c
}

accepts_flang() {
  local flang libraries
  flang=$(compgen -c | grep -xE 'flang(-(2[2-9]|[3-9][0-9]))' | head -n 1 || :)
  [[ $flang ]] || skip "no flang-22 or later is installed"
  libraries=$(mpi C -show | grep -oE ' -[lL][^ ]+' | tr -d '\n') || skip "MPICC has no -show"
  enter_new_directory
  wrapper mpifort "$flang -Wl,--no-as-needed $libraries"
  answers "a Fortran" "$PWD/bin/mpifort" MPICC="${configured[MPICC]}" MPIFC="$PWD/bin/mpifort" \
    --without-cxx
}

read_configuration MPIEXEC FORTRAN_CPPFLAGS
check "only a Fortran wrapper of the same library counts" \
  picks_its_own Fortran "a Fortran" mpifort mpif90 --without-cxx
if [[ ${TEST_QUICK:-} != 1 ]]; then
  check "only a C++ wrapper of the same library counts" \
    picks_its_own CXX "a C++17" mpicxx mpic++ --without-fortran
  check "the standard ABI has a launcher" finds_launcher_of_abi
  check "the module needs nothing that the standard ABI lacks" builds_for_abi
  check "flang passes the trial of descriptors" accepts_flang
fi
finish
