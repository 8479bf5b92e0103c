# RDMA_PROG_LANGUAGES
# Finds the C++ and Fortran compilers of MPICC's MPI. Sets MPICXX and MPIFC, to nothing for a
# language that is off, and CXX and FC to the same or to "no", which makes libtool pass over them.
AC_DEFUN([RDMA_PROG_LANGUAGES], [
  AC_BEFORE([$0], [LT_INIT])
  AC_REQUIRE([RDMA_MPI_IDENTITY])
  AC_ARG_WITH([cxx], [AS_HELP_STRING([--without-cxx], [skip the C++ examples and tests])],
    [], [with_cxx=auto])
  AC_ARG_WITH([fortran], [AS_HELP_STRING([--without-fortran], [skip the Fortran module])],
    [], [with_fortran=auto])
  AC_ARG_VAR([MPICXX], [the MPI C++ compiler (default: the one that belongs to MPICC)])
  AC_ARG_VAR([MPIFC], [the MPI Fortran compiler (default: the one that belongs to MPICC)])
  AC_ARG_VAR([FMODDIR], [where to install rdma.mod (default: INCLUDEDIR)])

  _RDMA_FIND_WRAPPER([cxx], [C++17], [CXX], [mpicxx mpic++], [mpiicpx], [_RDMA_TRY_CXX])
  _RDMA_FIND_WRAPPER([fortran], [Fortran 2018], [FC], [mpifort mpif90], [mpiifx],
    [_RDMA_TRY_FORTRAN])
  dnl Only tests and examples are C++, and they compile much faster unoptimised.
  : ${CXXFLAGS=}
  AC_PROG_CXX
  AC_PROG_FC
])

# _RDMA_FIND_WRAPPER(OPTION, LANGUAGE, VARIABLE, NAMES, NAME-BESIDE-MPIICX, TRY)
# Sets VARIABLE, MPI<VARIABLE> and rdma_OPTION_summary. TRY succeeds if $rdma_compiler will do.
AC_DEFUN([_RDMA_FIND_WRAPPER], [
  AC_MSG_CHECKING([for a $2 compiler that belongs to $MPICC])
  rdma_directory=`AS_DIRNAME(["${MPICC%% *}"])`
  rdma_suffix=`AS_ECHO(["/${MPICC%% *}"]) | sed -n 's|.*/mpicc\([[^/]]*\)$|\1|p'`
  rdma_given=$MPI$3 rdma_names=
  AS_CASE([${MPICC%% *}], [*/mpiicx], [rdma_names=$rdma_directory/$5])
  for rdma_name in $4; do
    rdma_names="$rdma_names $rdma_directory/$rdma_name$rdma_suffix"
  done
  dnl One from elsewhere counts only if a run can show whose it is.
  for rdma_name in ${rdma_mpi_identity:+$4}; do
    rdma_names="$rdma_names $rdma_name $rdma_name.openmpi $rdma_name.mpich"
  done
  MPI$3=
  AS_IF([test "$with_$1" != no], [
    for rdma_name in "${rdma_given:-$$3}" $rdma_names; do
      rdma_command=${rdma_name%% *}
      AS_IF([test -n "$rdma_command" && rdma_path=`command -v "$rdma_command"`], [
        rdma_compiler=$rdma_path${rdma_name@%:@"$rdma_command"}
        AS_ECHO(["trying $rdma_compiler"]) >&AS_MESSAGE_LOG_FD
        mkdir conftest.dir
        AS_IF([(cd conftest.dir && $6) >&AS_MESSAGE_LOG_FD 2>&1], [MPI$3=$rdma_compiler])
        rm -rf conftest.dir
      ])
      test -z "$MPI$3$rdma_given" || break
    done
  ])
  AC_MSG_RESULT([${MPI$3:-none}])
  $3=${MPI$3:-no}
  AS_IF([test -n "$MPI$3"], [rdma_$1_summary=$MPI$3],
    [test "$with_$1" = no], [rdma_$1_summary="no (--without-$1)"],
    [test "$with_$1" = yes || test -n "$rdma_given"],
    [AC_MSG_FAILURE([found no $2 compiler of the same MPI as $MPICC; set MPI$3 to one, or pass --without-$1])],
    [rdma_$1_summary="no (found no $2 compiler of this MPI; set MPI$3)"])
])

# Succeeds if ./probe does, and has the MPI of MPICC. A wrapper of another MPI often links, and then
# the program holds two, or crashes on the first handle.
AC_DEFUN([_RDMA_RUN_PROBE], [{
test "$cross_compiling" = yes ||
  { rdma_printed=`./probe` && AS_ECHO(["$rdma_printed"]) && test "$rdma_printed" = "$rdma_mpi_identity"; }
}])

AC_DEFUN([_RDMA_TRY_CXX], [{
cat >probe.cpp <<_RDMA_EOF
$rdma_identity_source
static_assert(__cplusplus >= 201703L, "an older C++");
int main() { return print_identity(); }
_RDMA_EOF
$rdma_compiler -std=c++17 -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX $CPPFLAGS $CXXFLAGS $LDFLAGS \
  probe.cpp -o probe && _RDMA_RUN_PROBE
}])

# Sets FORTRAN_CPPFLAGS to where $rdma_compiler keeps the header that describes its arrays. gfortran
# has it among gcc's other headers, which must not hide the C compiler's. flang's must hide gcc's.
AC_DEFUN([_RDMA_FIND_DESCRIPTORS], [
  rdma_gnu=`$rdma_compiler -print-file-name=include/ISO_Fortran_binding.h 2>/dev/null`
  rdma_llvm=`$rdma_compiler -print-resource-dir 2>/dev/null`/../../../include/flang
  AS_IF([test -f "$rdma_llvm/ISO_Fortran_binding.h"],
    [FORTRAN_CPPFLAGS="-isystem `cd "$rdma_llvm" && pwd`"],
    [test -f "$rdma_gnu"], [FORTRAN_CPPFLAGS="-idirafter `AS_DIRNAME(["$rdma_gnu"])`"],
    [FORTRAN_CPPFLAGS=])
])

# The module relies on what the compiler tells C about an array, so that is run and not just linked:
# a section must arrive in place, with its type, and a type(c_ptr) must be known from other types.
AC_DEFUN([_RDMA_TRY_FORTRAN], [{
_RDMA_FIND_DESCRIPTORS
cat >side.c <<_RDMA_EOF
@%:@include "bindings/fortran/descriptor.h"
$rdma_identity_source
int probe(CFI_cdesc_t *section, CFI_cdesc_t *address, CFI_cdesc_t *other)
{
    return section->type != CFI_type_float || section->elem_len != 4 || section->dim[[0]].sm != -8 ||
           section->dim[[0]].extent != 3 || !is_c_ptr(address) || is_c_ptr(other) || print_identity();
}
_RDMA_EOF
cat >probe.f90 <<_RDMA_EOF
use, intrinsic :: iso_c_binding
type, bind(C) :: word
  integer(c_intptr_t) :: value
end type
interface
  integer(c_int) function probe(section, address, other) bind(C)
    import
    type(*), dimension(..), target, asynchronous :: section, address, other
  end function
end interface
real(c_float), target :: a(2, 3)
type(word), target :: other
if (probe(a(1, 3:1:-1), c_loc(a), other) /= 0) stop 1
end
_RDMA_EOF
$CC -I"`cd .. && cd "$srcdir" && pwd`" $CPPFLAGS $FORTRAN_CPPFLAGS $CFLAGS -c side.c &&
  $rdma_compiler $FCFLAGS $LDFLAGS probe.f90 side.o -o probe && _RDMA_RUN_PROBE
}])

# Sets MPI_MODULES to whether MPI has its modules for this compiler. Some tests and examples use them.
AC_DEFUN([_RDMA_CHECK_MPI_MODULES], [
  AC_LANG_PUSH([Fortran])
  AC_MSG_CHECKING([for the modules mpi and mpi_f08])
  AC_COMPILE_IFELSE([AC_LANG_PROGRAM([], [[      use mpi, only: MPI_COMM_SELF
      use mpi_f08, only: MPI_Comm]])], [MPI_MODULES=yes])
  AC_MSG_RESULT([$MPI_MODULES])
  AC_LANG_POP([Fortran])
])

# _RDMA_ADD_WARNINGS(LANGUAGE, FLAGS-VARIABLE, FLAGS)
# Sets WARN_<FLAGS-VARIABLE> to FLAGS if the compiler takes them all.
AC_DEFUN([_RDMA_ADD_WARNINGS], [
  AC_LANG_PUSH([$1])
  AC_MSG_CHECKING([whether the $1 compiler accepts our warnings])
  rdma_saved_flags=$$2
  $2="$$2 -Werror m4_normalize([$3])"
  AC_COMPILE_IFELSE([AC_LANG_PROGRAM], [rdma_ok=yes WARN_$2="m4_normalize([$3])"], [rdma_ok=no])
  $2=$rdma_saved_flags
  AC_MSG_RESULT([$rdma_ok])
  AS_IF([test "$rdma_ok,$enable_werror" = yes,yes], [WARN_$2="$WARN_$2 -Werror"])
  AC_SUBST([WARN_$2])
  AC_LANG_POP([$1])
])

# RDMA_WITH_LANGUAGES
# Sets their flags, fmoddir and the conditionals HAVE_CXX, HAVE_FORTRAN and HAVE_MPI_MODULES.
AC_DEFUN([RDMA_WITH_LANGUAGES], [
  AC_SUBST([MPI_MODULES], [no])
  AS_IF([test -n "$MPICXX"], [_RDMA_ADD_WARNINGS([C++], [CXXFLAGS],
    [-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wsign-conversion -Wcast-qual -Wundef])])
  AS_IF([test -n "$MPIFC"], [
    _RDMA_ADD_WARNINGS([Fortran], [FCFLAGS], [-std=f2018 -Wall -Wextra -Wno-compare-reals])
    dnl libtool misreads "-l gfortran" in what mpifort prints; the wrapper adds its libraries anyway.
    dnl It would also search the system's directories first, and find another MPI's libmpi there.
    postdeps_FC= compiler_lib_search_path_FC=
    dnl Nor does it know flang, which takes the options of the C compiler.
    AS_IF([test -z "$lt_prog_compiler_wl_FC"],
      [lt_prog_compiler_wl_FC=$lt_prog_compiler_wl lt_prog_compiler_pic_FC=$lt_prog_compiler_pic])
    rdma_compiler=$MPIFC
    _RDMA_FIND_DESCRIPTORS
    _RDMA_CHECK_MPI_MODULES
  ])
  AC_SUBST([FORTRAN_CPPFLAGS])
  AC_CONFIG_FILES([rdma-fortran.pc:bindings/fortran/rdma-fortran.pc.in])
  AC_SUBST([fmoddir], [${FMODDIR:-'${includedir}'}])
  AM_CONDITIONAL([HAVE_CXX], [test -n "$MPICXX"])
  AM_CONDITIONAL([HAVE_FORTRAN], [test -n "$MPIFC"])
  AM_CONDITIONAL([HAVE_MPI_MODULES], [test "$MPI_MODULES" = yes])
])
