if HAVE_CHECK
check_LTLIBRARIES += tests/libharness.la
check_PROGRAMS += tests/check-rdma
TESTS += tests/check-rdma
endif

# What every test program is built with. The library is linked in, so that --wrap sees its
# allocations and not MPI's.
harness_compile = $(AM_CFLAGS) $(CHECK_CFLAGS) -I$(top_srcdir)/tests -pthread
harness_link = -pthread -export-dynamic \
	-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=aligned_alloc,--wrap=free
harness_libs = tests/libharness.la lib/libinternal.la $(CHECK_LIBS) -ldl -lm

tests_libharness_la_SOURCES = \
	tests/harness.c tests/harness.h tests/runner.c tests/runner.h tests/spies.c
tests_libharness_la_CFLAGS = $(harness_compile) -static

include tests/halo.inc
model_tests = tests/model.c tests/model.h tests/model_draw.c tests/model_numbers.c

tests_check_rdma_SOURCES = \
	tests/jobs.c tests/errors.c tests/fences.c tests/lifetime.c tests/limits.c $(model_tests) \
	tests/choice.c tests/peers.c tests/pinning.c tests/toolbox.c \
	tests/regions.c tests/resources.c tests/scale.c tests/units.c $(halo_tests)
tests_check_rdma_SOURCES += tests/settings.c
tests_check_rdma_CFLAGS = $(harness_compile)
tests_check_rdma_LDFLAGS = $(harness_link) -Wl,--wrap=rdmai_process_status
tests_check_rdma_LDADD = $(harness_libs)
EXTRA_DIST += tests/tap.sh tests/verbs.sh

.PHONY: check-verbs
check-verbs: tests/check-rdma$(EXEEXT)
	@$(AM_TESTS_ENVIRONMENT) bash $(top_srcdir)/tests/verbs.sh

# The counts of doc/scale.md. Pretend hosts need root.
.PHONY: check-scale
check-scale: tests/check-rdma$(EXEEXT)
	@$(AM_TESTS_ENVIRONMENT) export RDMA_DENSE_MAX=0 TEST_FAR=msg RUN_SECONDS=$${RUN_SECONDS:-600}; \
	for job in 'msg 64' 'auto 64' 'auto 16x2'; do \
		set -- $$job; echo "# $$1 on $$2"; \
		RDMA_TRANSPORT=$$1 "$$MPI_RUN" "$$MPIEXEC" $$2 tests/check-rdma --inside scale || exit; \
	done
