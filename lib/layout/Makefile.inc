# The Fortran library links these too, as it sees only the public symbols of librdma.
noinst_LTLIBRARIES += lib/layout/libstrided.la
lib_layout_libstrided_la_CFLAGS = $(AM_CFLAGS) $(LIB_CFLAGS)
lib_layout_libstrided_la_SOURCES = \
	lib/layout/copy.c \
	lib/layout/copy.h \
	lib/layout/indices.h \
	lib/layout/layout.c \
	lib/layout/layout.h \
	lib/layout/past_cache.h \
	lib/layout/transpose.c \
	lib/layout/transpose.h

lib_libinternal_la_LIBADD += lib/layout/libstrided.la
lib_libinternal_la_SOURCES += \
	lib/layout/distant.c \
	lib/layout/order.c \
	lib/layout/overlap.c \
	lib/layout/overlap.h \
	lib/layout/parts.c \
	lib/layout/partition.c \
	lib/layout/partition.h \
	lib/layout/point_sums.c \
	lib/layout/point_sums.h \
	lib/layout/precision.c \
	lib/layout/precision.h \
	lib/layout/reduce.c \
	lib/layout/reduce.h \
	lib/layout/runs.h \
	lib/layout/scattered.c \
	lib/layout/scattered.h

# The device module is these headers, joined in this order. kernel.h says how to add one.
kernel_sources = \
	lib/layout/kernel.h \
	lib/layout/kernel_bytes.h \
	lib/layout/description.h \
	lib/layout/precision_kernel.h \
	lib/layout/reduce_kernel.h \
	lib/layout/exact_kernel.h \
	lib/layout/tile_kernel.h \
	lib/layout/grid_kernel.h \
	lib/layout/index_kernel.h
