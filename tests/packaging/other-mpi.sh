#!/usr/bin/env bash
# Builds programs with the MPI that the installed library was not built with, and prints TAP.
# With TEST_QUICK=1, only one.
# shellcheck source-path=SCRIPTDIR
set -uo pipefail
source "$(dirname "$0")/common.sh"
DESTDIR=$work/stage
source "$(dirname "$0")/users.sh"

case ${configured[MPI_VENDOR]} in
  'Open MPI') other=mpich other_vendor=MPICH ;;
  MPICH) other=openmpi other_vendor='Open MPI' ;;
  *) other=none other_vendor='' ;;
esac
declare -A other_wrapper=([C]=mpicc.$other [CXX]=mpicxx.$other [Fortran]=mpifort.$other)
refusal="the program uses $other_vendor, but librdma was built with ${configured[MPI_VENDOR]};"

need_other() {
  need_language "$1"
  need_program "${other_wrapper[$1]}" "the other MPI's $1 compiler"
}

# build_foreign LANGUAGE PACKAGE SOURCE [FLAG...]: makes ./foreign.
build_foreign() {
  need_other "$1"
  flags_for "$2" shared
  cd "$project" || exit
  "${other_wrapper[$1]}" -o foreign "${@:3}" "${flags[@]}"
}

# A crash would give another status.
is_refused() {
  ends_with 1 "$refusal" "$MPI_RUN" none alone ./foreign
}

# A linker that drops unused libraries leaves the handle as the only trace of MPICH.
refuses_ring() {
  local language=${language_of[$1]}
  build_foreign "$language" "${package_of[$1]}" "${source_of[$1]}" "${@:2}"
  is_refused
}

refuses_with_ours_first() {
  need_linkage shared
  refuses_ring C -Wl,--no-as-needed \
    "$(ldd "$libdir/librdma.so" | awk '$1 ~ /^libmpi(ch)?\.so/ { print $3 }')"
}

refuses_started_mpi() {
  build_foreign C rdma own-mpi.c
  ends_with 0 "$refusal" "$MPI_RUN" "mpiexec.$other" 2 ./foreign | tee foreign.out
  [[ $(grep -c '^refused, and MPI still worked$' foreign.out) == 2 ]]
  RDMA_ON_ERROR=abort is_refused
}

# Open MPI's handles are symbols, so an archive that holds them does not even link elsewhere.
refuses_static() {
  need_other C
  flags_for rdma static
  cd "$project" || exit
  local link=("${other_wrapper[C]}" -o foreign ring.c "${flags[@]}")
  if [[ $other == mpich ]]; then
    ends_with 1 ompi_mpi_ "${link[@]}"
  else
    "${link[@]}"
    is_refused
  fi
}

# cmake_refuses LANGUAGE VARIABLE: that variable names the other MPI's wrapper.
cmake_refuses() {
  need_program cmake
  need_other "$1"
  ends_with 1 "built with ${configured[MPI_VENDOR]}, but this project's $1 uses another MPI" \
    configure_project "cmake-$number" "$1" -D"$2=$(command -v "${other_wrapper[$1]}")"
}

stage
check "rdma_init refuses, MPI not started" refuses_ring C -Wl,--no-as-needed
if [[ ${TEST_QUICK:-} != 1 ]]; then
  check "rdma_init refuses, unused libraries dropped" refuses_ring C -Wl,--as-needed
  check "rdma_init refuses, our MPI linked first" refuses_with_ours_first
  check "rdma_init refuses, MPI started; also when set to abort" refuses_started_mpi
  check "the static library refuses" refuses_static
  check "BSPlib refuses" refuses_ring BSPlib -Wl,--no-as-needed
  check "C++ refuses" refuses_ring CXX -std=c++17
  check "Fortran refuses" refuses_ring Fortran
  check "CMake refuses it for C" cmake_refuses C MPI_C_COMPILER
  check "CMake refuses it as the C++ compiler" cmake_refuses CXX CMAKE_CXX_COMPILER
  check "CMake refuses it for Fortran" cmake_refuses Fortran MPI_Fortran_COMPILER
fi
finish
