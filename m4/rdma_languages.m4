# RDMA_PROG_LANGUAGES
# Finds the C++ and Fortran compilers of MPICC's MPI. Sets MPICXX and MPIFC, to nothing for a
# language that is off, and CXX and FC to the same or to "no", which makes libtool pass over them.
AC_DEFUN([RDMA_PROG_LANGUAGES], [
  AC_BEFORE([$0], [LT_INIT])
  AC_ARG_WITH([cxx], [AS_HELP_STRING([--without-cxx], [skip the C++ examples and tests])],
    [], [with_cxx=auto])
  AC_ARG_WITH([fortran], [AS_HELP_STRING([--without-fortran], [skip the Fortran module])],
    [], [with_fortran=auto])
  AC_ARG_VAR([MPICXX], [the MPI C++ compiler (default: the one that belongs to MPICC)])
  AC_ARG_VAR([MPIFC], [the MPI Fortran compiler (default: the one that belongs to MPICC)])
  AC_ARG_VAR([FMODDIR], [where to install rdma.mod (default: INCLUDEDIR)])

  dnl A wrapper of the wrong family links, and crashes on the first handle.
  AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[@%:@include <mpi.h>]], [[(void)OPEN_MPI;]])],
    [rdma_is_open_mpi=1], [rdma_is_open_mpi=0])

  _RDMA_FIND_WRAPPER([cxx], [C++17], [CXX], [mpicxx mpic++], [_RDMA_TRY_CXX])
  _RDMA_FIND_WRAPPER([fortran], [Fortran 2018], [FC], [mpifort mpif90], [_RDMA_TRY_FORTRAN])
  dnl Only tests and examples are C++, and they compile much faster unoptimised.
  : ${CXXFLAGS=}
  AC_PROG_CXX
  AC_PROG_FC
])

# _RDMA_FIND_WRAPPER(OPTION, LANGUAGE, VARIABLE, NAMES, TRY)
# Sets VARIABLE, MPI<VARIABLE> and rdma_OPTION_summary. TRY succeeds if $rdma_compiler will do.
AC_DEFUN([_RDMA_FIND_WRAPPER], [
  AC_MSG_CHECKING([for a $2 compiler that belongs to $MPICC])
  rdma_directory=`AS_DIRNAME(["${MPICC%% *}"])`
  rdma_suffix=`AS_ECHO(["/${MPICC%% *}"]) | sed -n 's|.*/mpicc\([[^/]]*\)$|\1|p'`
  rdma_given=$MPI$3 rdma_names=
  for rdma_name in $4; do
    rdma_names="$rdma_names $rdma_directory/$rdma_name$rdma_suffix"
  done
  for rdma_name in $4; do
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
        AS_IF([(cd conftest.dir && $5) >&AS_MESSAGE_LOG_FD 2>&1], [MPI$3=$rdma_compiler])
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

AC_DEFUN([_RDMA_TRY_CXX], [{
cat >probe.cpp <<_RDMA_EOF
@%:@include <mpi.h>
@%:@if defined(OPEN_MPI) != $rdma_is_open_mpi || __cplusplus < 201703L
@%:@error another MPI, or an older C++
@%:@endif
int main() { return MPI_Finalize(); }
_RDMA_EOF
$rdma_compiler -std=c++17 -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX $CPPFLAGS $CXXFLAGS $LDFLAGS probe.cpp
}])

# Sets FORTRAN_CPPFLAGS to where $rdma_compiler keeps the header that describes its arrays.
AC_DEFUN([_RDMA_FIND_DESCRIPTORS], [
  rdma_header=`$rdma_compiler -print-file-name=include/ISO_Fortran_binding.h 2>/dev/null`
  FORTRAN_CPPFLAGS=
  AS_IF([test -f "$rdma_header"], [FORTRAN_CPPFLAGS="-idirafter `AS_DIRNAME(["$rdma_header"])`"])
])

# The module relies on what the compiler tells C about an array, so that is run and not just linked:
# a section must arrive in place, with its type, and a type(c_ptr) must be known as one.
AC_DEFUN([_RDMA_TRY_FORTRAN], [{
_RDMA_FIND_DESCRIPTORS
cat >side.c <<_RDMA_EOF
@%:@include <ISO_Fortran_binding.h>
int probe(CFI_cdesc_t *section, CFI_cdesc_t *address)
{
    return section->type != CFI_type_float || section->elem_len != 4 || section->dim[[0]].sm != -8 ||
           section->dim[[0]].extent != 3 || address->type != CFI_type_cptr;
}
_RDMA_EOF
cat >probe.f90 <<_RDMA_EOF
use, intrinsic :: iso_c_binding
use mpi_f08, only: MPI_Comm
interface
  integer(c_int) function probe(section, address) bind(C)
    import
    type(*), dimension(..), target, asynchronous :: section, address
  end function
end interface
real(c_float), target :: a(2, 3)
if (probe(a(1, 3:1:-1), c_loc(a)) /= 0) stop 1
end
_RDMA_EOF
printf 'use mpi_f08, only: OMPI_MAJOR_VERSION\nend\n' >family.f90
AS_IF([$rdma_compiler $FCFLAGS -c family.f90], [rdma_family=1], [rdma_family=0])
test $rdma_family = $rdma_is_open_mpi &&
  $CC $CPPFLAGS $FORTRAN_CPPFLAGS $CFLAGS -c side.c &&
  $rdma_compiler $FCFLAGS $LDFLAGS probe.f90 side.o -o probe &&
  { test "$cross_compiling" = yes || ./probe; }
}])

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
# Sets their flags, fmoddir and the conditionals HAVE_CXX and HAVE_FORTRAN.
AC_DEFUN([RDMA_WITH_LANGUAGES], [
  AS_IF([test -n "$MPICXX"], [_RDMA_ADD_WARNINGS([C++], [CXXFLAGS],
    [-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wsign-conversion -Wcast-qual -Wundef])])
  AS_IF([test -n "$MPIFC"], [
    _RDMA_ADD_WARNINGS([Fortran], [FCFLAGS], [-std=f2018 -Wall -Wextra -Wno-compare-reals])
    dnl libtool misreads "-l gfortran" in what mpifort prints; the wrapper adds its libraries anyway.
    postdeps_FC=
    rdma_compiler=$MPIFC
    _RDMA_FIND_DESCRIPTORS
  ])
  AC_SUBST([FORTRAN_CPPFLAGS])
  AC_CONFIG_FILES([rdma-fortran.pc:lib/fortran/rdma-fortran.pc.in])
  AC_SUBST([fmoddir], [${FMODDIR:-'${includedir}'}])
  AM_CONDITIONAL([HAVE_CXX], [test -n "$MPICXX"])
  AM_CONDITIONAL([HAVE_FORTRAN], [test -n "$MPIFC"])
])
