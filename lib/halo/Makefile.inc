include_HEADERS += include/rdma_halo.h
lib_libinternal_la_SOURCES += \
	lib/halo/abandon.c \
	lib/halo/blocks.c \
	lib/halo/builder.c \
	lib/halo/builder.h \
	lib/halo/bypass.c \
	lib/halo/bypass.h \
	lib/halo/copy.c \
	lib/halo/copy.h \
	lib/halo/device.c \
	lib/halo/device.h \
	lib/halo/device_arrays.c \
	lib/halo/directory.c \
	lib/halo/directory.h \
	lib/halo/faces.c \
	lib/halo/fold.c \
	lib/halo/fold.h \
	lib/halo/ghosts.c \
	lib/halo/grid.c \
	lib/halo/grid.h \
	lib/halo/grid_device.c \
	lib/halo/grid_setup.c \
	lib/halo/halo.c \
	lib/halo/halo.h \
	lib/halo/index.c \
	lib/halo/index.h \
	lib/halo/index_device.c \
	lib/halo/index_setup.c \
	lib/halo/layout.c \
	lib/halo/line.c \
	lib/halo/line.h \
	lib/halo/line_device.c \
	lib/halo/survey.c \
	lib/halo/wire.c \
	lib/halo/wire.h \
	lib/halo/wrap.c

kernel_sources += \
	lib/halo/kernel_bytes.h lib/halo/wire_codes.h lib/halo/grid_kernel.h lib/halo/index_kernel.h
