include_HEADERS += include/bsp.h

lib_LTLIBRARIES += lib/librdma_bsp.la
lib_librdma_bsp_la_SOURCES = \
	lib/bsplib/fail.c \
	lib/bsplib/fail.h \
	lib/bsplib/messages.c \
	lib/bsplib/messages.h \
	lib/bsplib/registry.c \
	lib/bsplib/registry.h \
	lib/bsplib/spmd.c \
	lib/bsplib/transfers.c \
	lib/bsplib/world.c \
	lib/bsplib/world.h
lib_librdma_bsp_la_CFLAGS = $(AM_CFLAGS) $(LIB_CFLAGS)
lib_librdma_bsp_la_LIBADD = lib/librdma.la
lib_librdma_bsp_la_LDFLAGS = -version-info 0:0:0 -no-undefined $(LIB_LDFLAGS)
EXTRA_lib_librdma_bsp_la_DEPENDENCIES = lib/bsplib/librdma_bsp.map
EXTRA_DIST += lib/bsplib/librdma_bsp.map

if HAVE_VERSION_SCRIPT
lib_librdma_bsp_la_LDFLAGS += -Wl,--version-script=$(top_srcdir)/lib/bsplib/librdma_bsp.map
endif

pkgconfig_DATA += rdma-bsp.pc
EXTRA_DIST += rdma-bsp.pc.in
CLEANFILES += rdma-bsp.pc
rdma-bsp.pc: rdma-bsp.pc.in config.status
	$(AM_V_GEN)./config.status --quiet --file=$@

include tests/bsplib/Makefile.inc
