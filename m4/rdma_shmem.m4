# RDMA_WITH_SHMEM
# Looks for an OpenSHMEM that the benchmarks can compare with. It has to share the job with MPI, so
# only Open MPI's own, the one of oshcc, will do. Sets SHMEM_LIBS and the conditional HAVE_SHMEM.
AC_DEFUN([RDMA_WITH_SHMEM], [
  AC_ARG_WITH([shmem],
    [AS_HELP_STRING([--without-shmem], [do not compare with OpenSHMEM in the benchmarks])],
    [], [with_shmem=auto])

  rdma_no_shmem=
  AS_IF([test "$with_shmem" = no], [rdma_no_shmem=--without-shmem],
    [test "$rdma_cv_mpi_vendor" != "Open MPI"], [rdma_no_shmem="this is not Open MPI"],
    [_RDMA_TRY_SHMEM])
  AS_IF([test -z "$rdma_no_shmem"],
    [rdma_shmem_summary="Open MPI's, for the benchmarks only" SHMEM_LIBS=-loshmem],
    [rdma_shmem_summary="no ($rdma_no_shmem)"])
  AC_MSG_CHECKING([for OpenSHMEM])
  AC_MSG_RESULT([$rdma_shmem_summary])
  AS_IF([test "$with_shmem" = yes && test -n "$rdma_no_shmem"],
    [AC_MSG_ERROR([cannot use OpenSHMEM: $rdma_no_shmem])])

  AC_SUBST([SHMEM_LIBS])
  AM_CONDITIONAL([HAVE_SHMEM], [test -z "$rdma_no_shmem"])
])

# _RDMA_TRY_SHMEM
# Sets rdma_no_shmem to the reason if a program does not link.
AC_DEFUN([_RDMA_TRY_SHMEM], [
  rdma_saved_flags=$LIBS
  LIBS="-loshmem $LIBS"
  AC_LINK_IFELSE([AC_LANG_PROGRAM([[@%:@include <shmem.h>]], [[shmem_init();]])],
    [], [rdma_no_shmem="this Open MPI was built without it"])
  LIBS=$rdma_saved_flags
])
