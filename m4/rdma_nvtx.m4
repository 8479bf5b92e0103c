# RDMA_WITH_NVTX
# Looks for NVTX, which is only a header, where the compiler does and then in the CUDA toolkit.
# Sets NVTX_CPPFLAGS and the conditional HAVE_NVTX. Expand it after NVCC is known.
AC_DEFUN([RDMA_WITH_NVTX], [
  AC_ARG_WITH([nvtx],
    [AS_HELP_STRING([--without-nvtx], [leave out the ranges for NVIDIA's profilers])],
    [], [with_nvtx=auto])
  AC_MSG_CHECKING([for nvtx3/nvToolsExt.h])
  rdma_saved_flags=$CPPFLAGS rdma_nvtx_summary=no
  for rdma_dir in '' "${NVCC%/bin/*}/include" /usr/local/cuda/include; do
    test "$with_nvtx" != no || break
    test -z "$rdma_dir" || test -d "$rdma_dir" || continue
    dnl After the system's directories, as the toolkit brings its own copies of other headers.
    NVTX_CPPFLAGS=${rdma_dir:+-idirafter $rdma_dir}
    CPPFLAGS="$rdma_saved_flags $NVTX_CPPFLAGS"
    AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <nvtx3/nvToolsExt.h>]], [[nvtxRangePop();]])],
      [rdma_nvtx_summary=yes; break], [NVTX_CPPFLAGS=])
  done
  CPPFLAGS=$rdma_saved_flags
  AC_MSG_RESULT([$rdma_nvtx_summary])
  AS_CASE([$rdma_nvtx_summary,$with_nvtx],
    [yes,*], [AC_SEARCH_LIBS([dlopen], [dl])],
    [no,yes], [AC_MSG_ERROR([nvtx3/nvToolsExt.h was not found; set CUDA_HOME or CPPFLAGS])])
  AC_SUBST([NVTX_CPPFLAGS])
  AM_CONDITIONAL([HAVE_NVTX], [test $rdma_nvtx_summary = yes])
])
