lib_libinternal_la_SOURCES += \
	lib/layout/bypass.c \
	lib/layout/bypass.h \
	lib/layout/copy.c \
	lib/layout/copy.h \
	lib/layout/fold.c \
	lib/layout/fold.h \
	lib/layout/grid_kernel.h \
	lib/layout/index_kernel.h \
	lib/layout/kernel.h \
	lib/layout/kernel_bytes.h \
	lib/layout/layout.c \
	lib/layout/layout.h \
	lib/layout/precision.c \
	lib/layout/precision.h \
	lib/layout/precision_codes.h \
	lib/layout/reduce.c \
	lib/layout/reduce.h \
	lib/layout/tile_kernel.h

# The device module is these headers, joined in this order.
kernel_sources = \
	lib/layout/kernel.h \
	lib/layout/tile_kernel.h \
	lib/layout/kernel_bytes.h \
	lib/layout/precision_codes.h \
	lib/layout/grid_kernel.h \
	lib/layout/index_kernel.h
