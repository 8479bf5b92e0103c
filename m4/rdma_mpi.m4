# RDMA_PROG_MPICC
# Makes CC and MPICC the same MPI compiler: MPICC if given, else CC if it knows <mpi.h>, else mpicc.
AC_DEFUN([RDMA_PROG_MPICC], [
  AC_BEFORE([$0], [AC_PROG_CC])
  AC_ARG_VAR([MPICC], [the MPI C compiler, such as mpicc.mpich; takes precedence over CC])
  AS_IF([test -z "$MPICC" && test -n "$CC"], [
    AC_MSG_CHECKING([whether $CC is an MPI compiler])
    AS_ECHO(['@%:@include <mpi.h>']) >conftest.c
    AS_IF([$CC $CPPFLAGS $CFLAGS -E conftest.c >/dev/null 2>&AS_MESSAGE_LOG_FD],
      [MPICC=$CC; AC_MSG_RESULT([yes])], [AC_MSG_RESULT([no])])
    rm -f conftest.c
  ])
  AC_CHECK_PROGS([MPICC], [mpicc mpicc.openmpi mpicc.mpich])
  AS_IF([test -z "$MPICC"], [AC_MSG_ERROR(
    [no MPI compiler was found; install libopenmpi-dev or libmpich-dev, or set MPICC])])
  AS_IF([test -n "$CC" && test "$CC" != "$MPICC"],
    [AC_MSG_WARN([compiling with $MPICC, not with CC=$CC; set MPICC to choose another])])

  dnl rdma.pc records the compiler, and must still name this MPI under another PATH.
  rdma_command=${MPICC%% *}
  rdma_path=`command -v "$rdma_command"` || AC_MSG_ERROR([cannot find $rdma_command])
  MPICC=$rdma_path${MPICC@%:@"$rdma_command"}
  CC=$MPICC
])

# RDMA_MPI_IDENTITY
# Sets rdma_mpi_identity to what print_identity, of $rdma_identity_source, prints when MPICC builds
# it; or to nothing if it cannot be run. A header does not tell an MPI from its relatives, such as
# MPICH from Intel's, so this asks the library, which needs no MPI_Init for that.
AC_DEFUN([RDMA_MPI_IDENTITY], [
  rdma_identity_source='
@%:@include <mpi.h>
@%:@include <stdio.h>
int print_identity(void)
{
    static char text@<:@8192 + MPI_MAX_LIBRARY_VERSION_STRING@:>@;
    int length = 0, abi = -1;
@%:@if MPI_VERSION >= 5
    MPI_Abi_get_version(&abi, &length);
@%:@endif
    MPI_Get_library_version(text, &length);
    return printf("%d %d %s\n", (int)sizeof(MPI_Comm), abi, text) < 0 || fflush(stdout);
}'
  rdma_mpi_identity=
  AC_LINK_IFELSE([AC_LANG_PROGRAM([$rdma_identity_source], [return print_identity();])],
    [test "$cross_compiling" = yes || rdma_mpi_identity=`./conftest$EXEEXT 2>&AS_MESSAGE_LOG_FD`])
])

# RDMA_CHECK_MPI
# Requires MPI-3, and sets rdma_cv_mpi_vendor and MPI_VENDOR.
AC_DEFUN([RDMA_CHECK_MPI], [
  AC_CACHE_CHECK([for MPI-3], [rdma_cv_mpi3], [
    AC_LINK_IFELSE([AC_LANG_PROGRAM([[
#include <mpi.h>
#if MPI_VERSION < 3
#error too old
#endif
      ]], [[MPI_Request request; return MPI_Ibarrier(MPI_COMM_WORLD, &request);]])],
      [rdma_cv_mpi3=yes], [rdma_cv_mpi3=no])
  ])
  AS_IF([test "$rdma_cv_mpi3" = no],
    [AC_MSG_FAILURE([$MPICC cannot link an MPI-3 program; set MPICC to a compiler that can])])

  AC_CACHE_CHECK([which MPI this is], [rdma_cv_mpi_vendor], [
    rdma_cv_mpi_vendor=other
    _RDMA_IF_MPI_DEFINES([OPEN_MPI], [rdma_cv_mpi_vendor="Open MPI"])
    _RDMA_IF_MPI_DEFINES([MPICH_VERSION], [rdma_cv_mpi_vendor=MPICH])
    _RDMA_IF_MPI_DEFINES([MPI_ABI_VERSION], [rdma_cv_mpi_vendor="the standard ABI"])
  ])
  AC_SUBST([MPI_VENDOR], [$rdma_cv_mpi_vendor])
])

AC_DEFUN([_RDMA_IF_MPI_DEFINES], [
  AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[@%:@include <mpi.h>]], [[(void)$1;]])], [$2])
])

# _RDMA_LAUNCHER_VENDOR(LAUNCHER)
# Sets rdma_launcher_vendor, in the words of rdma_cv_mpi_vendor.
AC_DEFUN([_RDMA_LAUNCHER_VENDOR], [
  AS_CASE([`$1 --version </dev/null 2>&1`],
    [*OpenRTE* | *"Open MPI"* | *open-mpi*], [rdma_launcher_vendor="Open MPI"],
    [*HYDRA* | *"Intel(R) MPI"*], [rdma_launcher_vendor=MPICH],
    [rdma_launcher_vendor=other])
])

# RDMA_PROG_MPIEXEC
# Sets MPIEXEC to the launcher that belongs to MPICC, or to nothing. The vendor matters: another
# MPI's launcher starts N jobs of one process each, and reports no error.
AC_DEFUN([RDMA_PROG_MPIEXEC], [
  AC_REQUIRE([RDMA_CHECK_MPI])
  AC_REQUIRE([RDMA_MPI_IDENTITY])
  dnl The header of the standard ABI names no vendor, but its library does.
  AS_CASE([$rdma_cv_mpi_vendor:$rdma_mpi_identity],
    [*ABI:*"Open MPI"*], [rdma_maker="Open MPI"],
    [*ABI:*MPICH* | *ABI:*"Intel(R) MPI"*], [rdma_maker=MPICH],
    [*ABI:*], [rdma_maker=other],
    [rdma_maker=$rdma_cv_mpi_vendor])
  AC_ARG_VAR([MPIEXEC], [the MPI launcher (default: the one that belongs to MPICC)])
  AC_MSG_CHECKING([for the launcher of $MPICC])
  AS_IF([test -z "$MPIEXEC"], [
    rdma_directory=`AS_DIRNAME(["${MPICC%% *}"])`
    rdma_suffix=`AS_ECHO(["/${MPICC%% *}"]) | sed -n 's|.*/mpicc\([[^/]]*\)$|\1|p'`
    for rdma_name in "mpiexec$rdma_suffix" "mpirun$rdma_suffix" mpiexec.openmpi mpiexec.mpich; do
      rdma_beside="$rdma_beside $rdma_directory/$rdma_name"
      rdma_on_path="$rdma_on_path $rdma_name"
    done
    for rdma_name in $rdma_beside "$rdma_directory/mpiexec" $rdma_on_path mpiexec; do
      rdma_path=`command -v "$rdma_name"` || continue
      _RDMA_LAUNCHER_VENDOR(["$rdma_path"])
      AS_IF([test "$rdma_launcher_vendor" = "$rdma_maker"], [MPIEXEC=$rdma_path; break])
    done
  ])
  AC_MSG_RESULT([${MPIEXEC:-none}])

  AS_IF([test -n "$MPIEXEC"], [
    _RDMA_LAUNCHER_VENDOR([$MPIEXEC])
    AS_CASE([$rdma_launcher_vendor], ["$rdma_maker" | other], [],
      [AC_MSG_WARN([$MPIEXEC is $rdma_launcher_vendor's, but $MPICC is $rdma_maker's])])
  ])
])
