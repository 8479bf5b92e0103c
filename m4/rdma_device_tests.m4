# RDMA_TEST_HEADERS(VENDOR, FLAGS, DIRECTORIES, TEST-PROGRAM)
# Looks for a vendor's headers where the compiler does, and then in each directory. Sets
# TEST_VENDOR_CPPFLAGS and the conditional HAVE_VENDOR_HEADERS.
AC_DEFUN([RDMA_TEST_HEADERS], [
  AC_MSG_CHECKING([for $1 headers to test against])
  rdma_saved_flags=$CPPFLAGS rdma_ok=no
  for rdma_dir in '' $3; do
    dnl They were not found, or are not wanted.
    test "$rdma_have_[]m4_tolower([$1])" != no || break
    test -z "$rdma_dir" || test -d "$rdma_dir" || continue
    TEST_$1_CPPFLAGS="$2${rdma_dir:+ -isystem $rdma_dir}"
    CPPFLAGS="$rdma_saved_flags $TEST_$1_CPPFLAGS"
    AC_COMPILE_IFELSE([AC_LANG_SOURCE([$4])], [rdma_ok=yes; break], [TEST_$1_CPPFLAGS=])
  done
  CPPFLAGS=$rdma_saved_flags
  AC_MSG_RESULT([$rdma_ok])
  AS_IF([test $rdma_ok = yes], [rdma_test_vendors="${rdma_test_vendors:+$rdma_test_vendors, }$1"])
  AC_SUBST([TEST_$1_CPPFLAGS])
  AM_CONDITIONAL([HAVE_$1_HEADERS], [test $rdma_ok = yes])
])

# RDMA_PROG_OFFLOAD
# Sets OFFLOAD_MPICC and the conditional HAVE_OFFLOAD. Clang's host plug-in keeps separate device
# copies; GCC's fall-back uses the host's storage, and so would test nothing.
AC_DEFUN([RDMA_PROG_OFFLOAD], [
  AC_ARG_VAR([OFFLOAD_MPICC],
    [an MPI C compiler with its flags for OpenMP target, for a test and an example; "no" for none])
  AC_MSG_CHECKING([for a compiler of OpenMP target])
  dnl Two compilers' sanitizers do not mix.
  AS_IF([test -z "$OFFLOAD_MPICC" && test "$enable_sanitizers" = no], [
    rdma_saved_cc=$CC
    CC="env OMPI_CC=clang MPICH_CC=clang $MPICC $WARN_CFLAGS -fopenmp -fopenmp-targets=$host_cpu-pc-linux-gnu"
    AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <omp.h>]], [[int here = 1;
#pragma omp target map(from : here)
here = omp_is_initial_device();
return here;]])], [OFFLOAD_MPICC=$CC])
    CC=$rdma_saved_cc
  ])
  AC_MSG_RESULT([${OFFLOAD_MPICC:=no}])
  AS_IF([test "$OFFLOAD_MPICC" != no],
    [rdma_test_vendors="${rdma_test_vendors:+$rdma_test_vendors, }OpenMP target"])
  AM_CONDITIONAL([HAVE_OFFLOAD], [test "$OFFLOAD_MPICC" != no])
])

# RDMA_WITH_DEVICE_TESTS
# The stand-in driver and the tests' own device calls are compiled against the vendors' headers.
AC_DEFUN([RDMA_WITH_DEVICE_TESTS], [
  AC_ARG_VAR([NVCC], [the CUDA compiler, for the CUDA example; "no" for none])
  AC_PATH_PROG([NVCC], [nvcc], [no], [${CUDA_HOME:+$CUDA_HOME/bin:}$PATH])
  AC_ARG_VAR([NVCCFLAGS], [its flags, such as -arch=native])
  AM_CONDITIONAL([HAVE_NVCC], [test "$NVCC" != no])

  rdma_test_vendors=
  RDMA_TEST_HEADERS([CUDA], [], ["${NVCC%/bin/*}/include" /usr/local/cuda/include], [[
#include <cudaProfilerTypedefs.h>
#include <cudaTypedefs.h>
PFN_cuGetProcAddress_v12000 probe;]])
  AM_CONDITIONAL([HAVE_CUDA_AS_CXX], [test $rdma_ok = yes && test -n "$MPICXX"])
  RDMA_WITH_HEADERS([hip], [HIP], [HIP], [tests], [
#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
int probe = HIP_POINTER_ATTRIBUTE_BUFFER_ID;], [$ROCM_PATH /opt/rocm])
  RDMA_TEST_HEADERS([HIP], [-D__HIP_PLATFORM_AMD__ $HIP_CPPFLAGS], [], [[
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>
#include <hsa/hsa_ext_amd.h>
hipMemPool_t probe;]])
  RDMA_TEST_HEADERS([OPENCL], [-DCL_TARGET_OPENCL_VERSION=120 $OPENCL_CPPFLAGS], [],
    [[#include <CL/cl.h>]])
  RDMA_PROG_OFFLOAD
  rdma_device_tests_summary=${rdma_test_vendors:-skipped (no vendor headers were found)}

  RDMA_ADD_CFLAG([STANDIN_CFLAGS], [-fPIC])
  RDMA_ADD_CFLAG([STANDIN_CFLAGS], [-fvisibility=hidden])
  RDMA_ADD_CFLAG([STANDIN_CFLAGS], [-ffp-contract=off])
  dnl A GPU faults on a misaligned access. This needs no run-time library.
  RDMA_ADD_CFLAG([STANDIN_CFLAGS], [-fsanitize=alignment -fsanitize-undefined-trap-on-error])
])
