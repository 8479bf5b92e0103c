# RDMA_WITH_HEADERS(NAME, PREFIX, TITLE, PART, PROLOGUE, DIRECTORIES)
# Looks for a vendor's headers, under --with-NAME=DIR or else as they are and in DIRECTORIES.
# Sets rdma_have_NAME, PREFIX_CPPFLAGS and the conditional HAVE_PREFIX. No library is linked.
AC_DEFUN([RDMA_WITH_HEADERS], [
  AC_ARG_WITH([$1],
    [AS_HELP_STRING([--with-$1@<:@=DIR@:>@],
       [build the $3 $4, with the headers in DIR/include (default: if they are found)])],
    [], [with_$1=auto])
  AC_MSG_CHECKING([for the headers of $3])
  AS_CASE([$with_$1],
    [no], [rdma_places=],
    [yes|auto], [rdma_places="default $6"],
    [rdma_places=$with_$1])
  rdma_have_$1=no
  rdma_saved_flags=$CPPFLAGS
  for rdma_place in $rdma_places; do
    AS_IF([test "$rdma_place" = default], [$2_CPPFLAGS=],
      [test -d "$rdma_place/include"], [$2_CPPFLAGS="-isystem $rdma_place/include"],
      [continue])
    CPPFLAGS="$rdma_saved_flags $$2_CPPFLAGS"
    AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[$5]])], [rdma_have_$1=yes; break])
  done
  CPPFLAGS=$rdma_saved_flags
  AC_MSG_RESULT([$rdma_have_$1])

  AS_CASE([$rdma_have_$1,$with_$1],
    [yes,*], [],
    [no,no|no,auto], [$2_CPPFLAGS=],
    [AC_MSG_ERROR([the headers of $3 were not found; install them, or give --with-$1=DIR])])
  AC_SUBST([$2_CPPFLAGS])
  AM_CONDITIONAL([HAVE_$2], [test $rdma_have_$1 = yes])
])

# RDMA_PROG_PTXCC
# Looks for a compiler of the CUDA kernels. Sets PTXCC, PTXFLAGS, rdma_have_ptx and the conditional
# HAVE_PTX. clang comes first: without a toolkit it writes an old PTX that every driver loads, while
# nvcc's needs a driver as new as itself.
AC_DEFUN([RDMA_PROG_PTXCC], [
  AC_ARG_VAR([PTXCC], [clang or nvcc, to compile the CUDA kernels; "no" builds none])
  AC_MSG_CHECKING([for a compiler of PTX])
  rdma_have_ptx=no
  rdma_asked=$PTXCC
  echo 'extern "C" __attribute__((global)) void probe(int *x) { *x = 1; }' >conftest.inc
  for PTXCC in "${rdma_asked:-clang}" "${rdma_asked:-nvcc}"; do
    test "$PTXCC" != no || break
    AS_CASE([`$PTXCC --version 2>&1`],
      [*clang*], [PTXFLAGS='-x cuda --cuda-device-only --cuda-gpu-arch=sm_60 -nocudainc -nocudalib'
                  PTXFLAGS="$PTXFLAGS --cuda-path=/nonexistent -O2 -ffp-contract=off -S"],
      [PTXFLAGS='-x cu -fmad=false -ptx'])
    rm -f conftest.ptx
    AS_IF([$PTXCC $PTXFLAGS -o conftest.ptx conftest.inc >&AS_MESSAGE_LOG_FD 2>&1 &&
           grep 'entry probe' conftest.ptx >/dev/null 2>&1], [rdma_have_ptx=yes; break])
  done
  rm -f conftest.inc conftest.ptx
  AS_IF([test $rdma_have_ptx = no], [PTXCC=no PTXFLAGS=])
  AC_MSG_RESULT([$PTXCC])
  AS_IF([test "$PTXCC" = no && test "${rdma_asked:-no}" != no],
    [AC_MSG_ERROR([PTXCC=$rdma_asked does not compile CUDA to PTX; name clang or nvcc, or "no"])])
  AC_SUBST([PTXFLAGS])
  AM_CONDITIONAL([HAVE_PTX], [test $rdma_have_ptx = yes])
])

# RDMA_WITH_DEVICES
# The CUDA and HIP back ends need nothing, and are always built.
AC_DEFUN([RDMA_WITH_DEVICES], [
  AC_SEARCH_LIBS([dlopen], [dl])
  AC_SEARCH_LIBS([pthread_once], [pthread])
  AC_SEARCH_LIBS([feholdexcept], [m])
  RDMA_PROG_PTXCC
  AS_IF([test $rdma_have_ptx = yes], [rdma_device_summary="CUDA (kernels by $PTXCC)"],
    [rdma_device_summary="CUDA (no kernels: they need clang or nvcc)"])
  RDMA_WITH_HEADERS([opencl], [OPENCL], [OpenCL], [back end], [
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
int probe = sizeof &clEnqueueFillBuffer;], [])
  rdma_device_summary="$rdma_device_summary, HIP"
  AS_IF([test $rdma_have_opencl = yes], [rdma_device_summary="$rdma_device_summary, OpenCL"])
])
