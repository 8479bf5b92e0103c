ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir)/include -I$(top_srcdir)/lib -I$(top_srcdir)/bindings
AM_CFLAGS = $(STD_CFLAGS) $(WARN_CFLAGS) $(SANITIZER_CFLAGS)

# The included fragments append to these.
bin_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
check_SCRIPTS =
lib_LTLIBRARIES =
noinst_LTLIBRARIES =
check_LTLIBRARIES =
noinst_HEADERS =
TESTS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = .clang-format .clang-tidy doc

include_HEADERS = include/rdma.h
pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = rdma.pc

# Every test prints TAP. Each starts parallel jobs of its own, so run "make check" without -j.
# TEST_QUICK=1 shortens every test. doc/testing.md has the other variables.
TEST_EXTENSIONS = .sh
LOG_DRIVER = env AM_TAP_AWK='$(AWK)' $(SHELL) $(top_srcdir)/build-aux/tap-driver.sh
SH_LOG_DRIVER = $(LOG_DRIVER)
SH_LOG_COMPILER = bash
AM_TESTS_ENVIRONMENT = export MPICC='$(MPICC)' MPIEXEC='$(MPIEXEC)' \
	MPI_RUN='$(abs_top_srcdir)/tools/mpi-run' MAKE='$(MAKE)' PKG_CONFIG='$(PKG_CONFIG)' \
	top_srcdir='$(abs_top_srcdir)' top_builddir='$(abs_top_builddir)';

AM_DISTCHECK_CONFIGURE_FLAGS = MPICC='$(MPICC)' MPIEXEC='$(MPIEXEC)'

include lib/Makefile.inc
# libtool fills librdma.a with these position-independent objects too, so a second set is waste.
lib_libinternal_la_LIBTOOLFLAGS = --tag=disable-static
include bindings/bsplib/Makefile.inc
include bindings/fortran/Makefile.inc
include bindings/cxx/Makefile.inc
include bindings/python/Makefile.inc
include examples/Makefile.inc
include examples/cg/Makefile.inc
include examples/cxx/Makefile.inc
include examples/device/Makefile.inc
include examples/fortran/Makefile.inc
include examples/python/Makefile.inc
include tools/Makefile.inc
include tools/info/Makefile.inc
include tools/bench/Makefile.inc
include benchmarks/Makefile.inc
include tests/Makefile.inc
include cmake/Makefile.inc
include doc/Makefile.inc

# Stands in for the suites that were not built, so that the totals show them as skipped.
if !HAVE_CHECK
TESTS += tests/check-suites.sh
endif
CLEANFILES += tests/check-suites.sh
tests/check-suites.sh:
	$(AM_V_GEN)$(MKDIR_P) tests && echo 'echo "1..0 # SKIP configured without Check"' >$@
