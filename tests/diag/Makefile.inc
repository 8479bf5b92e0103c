tests_check_rdma_SOURCES += \
	tests/diag/checks.c \
	tests/diag/device_paths.c \
	tests/diag/stats.c \
	tests/diag/traces.c
EXTRA_DIST += \
	tests/diag/reports.sh
if HAVE_CHECK
TESTS += tests/diag/reports.sh
endif

if HAVE_NVTX
check_LTLIBRARIES += tests/diag/profiler.la
endif
tests_diag_profiler_la_SOURCES = tests/diag/profiler.c
tests_diag_profiler_la_CFLAGS = $(STD_CFLAGS) $(WARN_CFLAGS) $(NVTX_CPPFLAGS)
tests_diag_profiler_la_LDFLAGS = -module -avoid-version -rpath /nowhere
