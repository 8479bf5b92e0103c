# One program holds the C tests of all folders. Each folder's Makefile.inc adds its files.
if HAVE_CHECK
check_PROGRAMS += tests/check-rdma
TESTS += tests/check-rdma
endif

# The library is linked in, so that --wrap sees its allocations and not MPI's.
tests_check_rdma_SOURCES = tests/jobs.c
tests_check_rdma_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS) -I$(top_srcdir)/tests -pthread \
	$(OPENMP_CFLAGS) $(TEST_CUDA_CPPFLAGS) $(TEST_HIP_CPPFLAGS) $(TEST_OPENCL_CPPFLAGS)
tests_check_rdma_LDFLAGS = -pthread -export-dynamic -Wl,--wrap=clock_gettime \
	-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=aligned_alloc,--wrap=free
tests_check_rdma_LDADD = lib/libinternal.la $(CHECK_LIBS) -ldl -lm
EXTRA_tests_check_rdma_DEPENDENCIES = $(standins)

include tests/support/Makefile.inc
include tests/util/Makefile.inc
include tests/job/Makefile.inc
include tests/layout/Makefile.inc
include tests/diag/Makefile.inc
include tests/device/Makefile.inc
include tests/exact/Makefile.inc
include tests/transport/Makefile.inc
include tests/memory/Makefile.inc
include tests/queue/Makefile.inc
include tests/context/Makefile.inc
include tests/collective/Makefile.inc
include tests/superstep/Makefile.inc
include tests/registration/Makefile.inc
include tests/runtime/Makefile.inc
include tests/plan/Makefile.inc
include tests/bindings/bsplib/Makefile.inc
include tests/bindings/c/Makefile.inc
include tests/bindings/cxx/Makefile.inc
include tests/bindings/fortran/Makefile.inc
include tests/bindings/python/Makefile.inc
include tests/packaging/Makefile.inc

EXTRA_DIST += tests/instrumented.sh tests/examples/fuzz_matrix.c

.PHONY: check-instrumented soak
if HAVE_CHECK
suite = tests/check-rdma$(EXEEXT)
suite_link = $(tests_check_rdma_OBJECTS) $(tests_check_rdma_LDFLAGS:-export-dynamic=-rdynamic) \
	$(OPENMP_CFLAGS) $(tests_check_rdma_LDADD:lib/libinternal.la=)
endif
check-instrumented: lib/libinternal.la $(BUILT_SOURCES)
	@$(MAKE) $(AM_MAKEFLAGS) $(standins) $(suite)
	@$(AM_TESTS_ENVIRONMENT) SUITE_LINK='$(suite_link)' bash $(top_srcdir)/tests/instrumented.sh

# Every test at full length, and the jobs that are too large for "make check".
soak:
	TEST_SOAK=1 RUN_SECONDS=1200 $(MAKE) $(AM_MAKEFLAGS) check check-instrumented
