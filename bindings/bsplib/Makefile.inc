include_HEADERS += include/bsp.h

lib_LTLIBRARIES += lib/librdma_bsp.la
lib_librdma_bsp_la_SOURCES = \
	bindings/bsplib/fail.c \
	bindings/bsplib/fail.h \
	bindings/bsplib/messages.c \
	bindings/bsplib/messages.h \
	bindings/bsplib/registry.c \
	bindings/bsplib/registry.h \
	bindings/bsplib/spmd.c \
	bindings/bsplib/transfers.c \
	bindings/bsplib/world.c \
	bindings/bsplib/world.h
lib_librdma_bsp_la_CFLAGS = $(AM_CFLAGS) $(LIB_CFLAGS)
lib_librdma_bsp_la_LIBADD = lib/librdma.la
lib_librdma_bsp_la_LDFLAGS = -version-info 0:0:0 -no-undefined $(LIB_LDFLAGS)
EXTRA_lib_librdma_bsp_la_DEPENDENCIES = bindings/bsplib/librdma_bsp.map
EXTRA_DIST += bindings/bsplib/librdma_bsp.map

if HAVE_VERSION_SCRIPT
lib_librdma_bsp_la_LDFLAGS += -Wl,--version-script=$(top_srcdir)/bindings/bsplib/librdma_bsp.map
endif

pkgconfig_DATA += rdma-bsp.pc
EXTRA_DIST += rdma-bsp.pc.in
CLEANFILES += rdma-bsp.pc
rdma-bsp.pc: rdma-bsp.pc.in config.status
	$(AM_V_GEN)./config.status --quiet --file=$@
