if HAVE_CHECK
check_PROGRAMS += tests/faults/check-faults
TESTS += tests/faults/check-faults tests/faults/endings.sh tests/faults/reports.sh
endif

tests_faults_check_faults_SOURCES = \
	tests/faults/checks.c \
	tests/faults/confinement.c \
	tests/faults/counters.c \
	tests/faults/deadlocks.c \
	tests/faults/endurance.c \
	tests/faults/failures.c \
	tests/faults/fates.c \
	tests/faults/jobs.c \
	tests/faults/life.c \
	tests/faults/life.h \
	tests/faults/mpi_spies.c \
	tests/faults/progress.c \
	tests/faults/queue.c \
	tests/faults/sequences.c \
	tests/faults/sharing.c \
	tests/faults/shortage.c \
	tests/faults/support.c \
	tests/faults/support.h \
	tests/faults/threads.c \
	tests/faults/timeouts.c \
	tests/faults/traces.c
tests_faults_check_faults_CFLAGS = $(harness_compile)
tests_faults_check_faults_LDFLAGS = $(harness_link) -Wl,--wrap=clock_gettime
tests_faults_check_faults_LDADD = $(harness_libs)
EXTRA_DIST += tests/faults/endings.sh tests/faults/reports.sh

if HAVE_NVTX
check_LTLIBRARIES += tests/faults/profiler.la
endif
tests_faults_profiler_la_SOURCES = tests/faults/profiler.c
tests_faults_profiler_la_CFLAGS = $(STD_CFLAGS) $(WARN_CFLAGS) $(NVTX_CPPFLAGS)
tests_faults_profiler_la_LDFLAGS = -module -avoid-version -rpath /nowhere

EXTRA_DIST += \
	tests/faults/fuzz.h \
	tests/faults/fuzz_batch.c \
	tests/faults/fuzz_matrix.c \
	tests/faults/fuzz_settings.c \
	tests/faults/instrumented.sh \
	tests/faults/races.c \
	tests/faults/team.c \
	tests/faults/team.h

.PHONY: check-instrumented soak
check-instrumented: lib/libinternal.la
	@$(AM_TESTS_ENVIRONMENT) bash $(top_srcdir)/tests/faults/instrumented.sh

# The fault tests at full length. TEST_SEED varies them.
soak:
	TEST_SOAK=1 RUN_SECONDS=1200 $(MAKE) $(AM_MAKEFLAGS) check check-instrumented \
		TESTS='tests/faults/check-faults tests/faults/endings.sh'
