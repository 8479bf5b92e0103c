# RDMA_WITH_PETSC
# Looks for a PETSc that the benchmarks can compare with. Sets PETSC_CPPFLAGS, PETSC_LIBS and the
# conditional HAVE_PETSC.
AC_DEFUN([RDMA_WITH_PETSC], [
  AC_REQUIRE([RDMA_WITH_CHECK])dnl for PKG_CONFIG
  AC_ARG_WITH([petsc],
    [AS_HELP_STRING([--without-petsc], [do not compare with PETSc in the benchmarks])],
    [], [with_petsc=auto])

  rdma_no_petsc=
  AS_IF([test "$with_petsc" = no], [rdma_no_petsc=--without-petsc],
    [$PKG_CONFIG --exists PETSc 2>&AS_MESSAGE_LOG_FD], [_RDMA_TRY_PETSC],
    [rdma_no_petsc="pkg-config does not find it"])
  AS_IF([test -z "$rdma_no_petsc"],
    [rdma_petsc_summary="`$PKG_CONFIG --modversion PETSc`, for the benchmarks only"],
    [rdma_petsc_summary="no ($rdma_no_petsc)" PETSC_CPPFLAGS=])
  AC_MSG_CHECKING([for PETSc])
  AC_MSG_RESULT([$rdma_petsc_summary])
  AS_IF([test "$with_petsc" = yes && test -n "$rdma_no_petsc"],
    [AC_MSG_ERROR([cannot use PETSc: $rdma_no_petsc])])

  AC_SUBST([PETSC_CPPFLAGS])
  AC_SUBST([PETSC_LIBS])
  AM_CONDITIONAL([HAVE_PETSC], [test -z "$rdma_no_petsc"])
])

# _RDMA_TRY_PETSC
# Sets rdma_no_petsc to the reason if the PETSc that pkg-config finds is of no use.
AC_DEFUN([_RDMA_TRY_PETSC], [
  dnl As system headers, PETSc's are not held to our warnings.
  PETSC_CPPFLAGS=`$PKG_CONFIG --cflags-only-I PETSc | sed 's/^-I/-isystem /; s/ -I/ -isystem /g'`
  rdma_name=`$PKG_CONFIG --libs-only-l PETSc | sed 's/^ *-l//; s/ .*//'`
  rdma_path=`$PKG_CONFIG --variable=libdir PETSc`/lib$rdma_name.so

  rdma_saved_flags=$CPPFLAGS
  CPPFLAGS="$CPPFLAGS $PETSC_CPPFLAGS"
  dnl PETSc's header refuses any mpi.h but that of the MPI that it was built with.
  AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[@%:@include <petscdmda.h>]])], [
    AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[@%:@include <petscdmda.h>]],
        [[_Static_assert(_Generic((PetscScalar)0, double: 1, default: 0), "");]])],
      [], [rdma_no_petsc="its scalars are not real doubles"])
  ], [rdma_no_petsc="its headers do not compile with this MPI"])
  CPPFLAGS=$rdma_saved_flags
  AS_IF([test -z "$rdma_no_petsc" && test ! -r "$rdma_path"],
    [rdma_no_petsc="there is no $rdma_path"])
  PETSC_LIBS="`$PKG_CONFIG --libs PETSc` -R`$PKG_CONFIG --variable=libdir PETSc`"
])
