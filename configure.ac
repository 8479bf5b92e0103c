AC_PREREQ([2.70])

dnl The header is the one place that states the version.
m4_define([rdma_header_version],
  m4_esyscmd_s([sed -n 's/^#define RDMA_VERSION_[A-Z]* //p' include/rdma.h | paste -s -d . -]))

AC_INIT([librdma], [rdma_header_version])
AC_CONFIG_SRCDIR([include/rdma.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_REQUIRE_AUX_FILE([tap-driver.sh])
AC_SUBST([CONFIGURE_DEPENDENCIES], ['$(top_srcdir)/include/rdma.h'])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects no-define -Wall -Werror])
AM_SILENT_RULES([yes])

RDMA_PROG_MPICC
AC_PROG_CC
RDMA_PROG_LANGUAGES
dnl The default flags, "cru", make GNU ar warn.
: "${ARFLAGS=cr}" "${AR_FLAGS=$ARFLAGS}"
AC_SUBST([ARFLAGS])
AM_PROG_AR
AC_PROG_AWK
LT_INIT

RDMA_CHECK_MPI
RDMA_PROG_MPIEXEC

RDMA_ADD_CFLAG([STD_CFLAGS], [-std=c11], [AC_MSG_ERROR([$CC does not compile C11])])
RDMA_ADD_CFLAG([LIB_CFLAGS], [-fvisibility=hidden])
RDMA_ADD_CFLAG([LIB_CFLAGS], [-fno-semantic-interposition])
dnl The library registers an exit handler, whose code must outlive a dlclose.
RDMA_ADD_LDFLAG([LIB_LDFLAGS], [-Wl,-z,nodelete])
RDMA_CHECK_VERSION_SCRIPT
AC_SEARCH_LIBS([shm_open], [rt])
AC_SEARCH_LIBS([pthread_mutex_trylock], [pthread])

m4_foreach_w([flag],
  [-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wold-style-definition
   -Wpointer-arith -Wformat=2 -Wundef -Wvla],
  [RDMA_ADD_CFLAG([WARN_CFLAGS], flag)
])

AC_ARG_ENABLE([werror],
  [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])],
  [], [enable_werror=no])
AS_IF([test "$enable_werror" = yes], [WARN_CFLAGS="$WARN_CFLAGS -Werror"])

AC_ARG_ENABLE([sanitizers],
  [AS_HELP_STRING([--enable-sanitizers], [build with AddressSanitizer and UBSan])],
  [], [enable_sanitizers=no])
AS_IF([test "$enable_sanitizers" = yes],
  [RDMA_ADD_LDFLAG([SANITIZER_LDFLAGS], [-fsanitize=address,undefined],
     [AC_MSG_ERROR([$CC cannot link with -fsanitize=address,undefined])])
   SANITIZER_CFLAGS="$SANITIZER_LDFLAGS -fno-sanitize-recover=all -fno-omit-frame-pointer"])
AC_SUBST([SANITIZER_CFLAGS])

dnl Without a run path, a program links against a private prefix and then fails to start.
AC_ARG_ENABLE([rpath],
  [AS_HELP_STRING([--disable-rpath],
     [keep run paths out of rdma.pc and the libraries (the default with --prefix=/usr)])],
  [], [AS_IF([test "$prefix" = /usr], [enable_rpath=no], [enable_rpath=yes])])
AS_IF([test "$enable_rpath" = yes], [
  RPATH_LDFLAGS='-Wl,-rpath,${libdir}'
  dnl A program's run path does not serve its libraries, and ours may be moved together.
  LIB_LDFLAGS="$LIB_LDFLAGS -Wl,-rpath,'\$\$ORIGIN'"
])
AC_SUBST([RPATH_LDFLAGS])

RDMA_WITH_CHECK
dnl Only tests use OpenMP.
AC_OPENMP
RDMA_WITH_PETSC
RDMA_WITH_SHMEM
RDMA_WITH_DEVICES
RDMA_WITH_DEVICE_TESTS
RDMA_WITH_NVTX
RDMA_WITH_LANGUAGES
RDMA_WITH_PYTHON
RDMA_ENABLE_MANUAL

AC_CONFIG_FILES([Makefile rdma.pc
  cmake/rdma-config.cmake cmake/rdma-config-version.cmake cmake/rdma-mpi.cmake])
AC_OUTPUT

cat <<SUMMARY

librdma $PACKAGE_VERSION
  prefix         $prefix
  MPI            $rdma_cv_mpi_vendor
  compiler       $MPICC $CFLAGS
  launcher       ${MPIEXEC:-none found: set MPIEXEC to run the tests}
  libraries      shared: $enable_shared, static: $enable_static
  devices        $rdma_device_summary
  device tests   $rdma_device_tests_summary
  NVTX ranges    $rdma_nvtx_summary
  Fortran        $rdma_fortran_summary
  C++            $rdma_cxx_summary
  Python         $rdma_python_summary
  Check suites   $rdma_check_summary
  PETSc          $rdma_petsc_summary
  OpenSHMEM      $rdma_shmem_summary
  manual         $enable_manual
  -Werror        $enable_werror
  sanitizers     $enable_sanitizers

SUMMARY
