# Unit tests link this, to reach the symbols that the shared library hides.
noinst_LTLIBRARIES += lib/libinternal.la
lib_libinternal_la_CFLAGS = $(AM_CFLAGS) $(LIB_CFLAGS)
lib_libinternal_la_LIBADD =
lib_libinternal_la_SOURCES =

# The layers, lowest first. A file includes headers of its own layer and of those before it here.
include lib/util/Makefile.inc
include lib/mpi/Makefile.inc
include lib/job/Makefile.inc
include lib/layout/Makefile.inc
include lib/diag/Makefile.inc
include lib/device/Makefile.inc
include lib/exact/Makefile.inc
include lib/transport/Makefile.inc
include lib/memory/Makefile.inc
include lib/queue/Makefile.inc
include lib/context/Makefile.inc
include lib/channel/Makefile.inc
include lib/collective/Makefile.inc
include lib/superstep/Makefile.inc
include lib/registration/Makefile.inc
include lib/runtime/Makefile.inc
include lib/plan/Makefile.inc

lib_LTLIBRARIES += lib/librdma.la
lib_librdma_la_SOURCES =
lib_librdma_la_LIBADD = lib/libinternal.la
lib_librdma_la_LDFLAGS = -version-info 0:0:0 -no-undefined $(LIB_LDFLAGS)
EXTRA_lib_librdma_la_DEPENDENCIES = lib/librdma.map
EXTRA_DIST += lib/librdma.map

if HAVE_VERSION_SCRIPT
lib_librdma_la_LDFLAGS += -Wl,--version-script=$(top_srcdir)/lib/librdma.map
endif
