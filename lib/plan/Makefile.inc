include_HEADERS += include/rdma_halo.h
lib_libinternal_la_SOURCES += \
	lib/plan/box/box.h \
	lib/plan/box/shapes.c \
	lib/plan/device.c \
	lib/plan/device.h \
	lib/plan/device_setup.c \
	lib/plan/exchange.c \
	lib/plan/faces.c \
	lib/plan/faces.h \
	lib/plan/grid/blocks.c \
	lib/plan/grid/builder.h \
	lib/plan/grid/grid.h \
	lib/plan/grid/setup.c \
	lib/plan/grid/spec.c \
	lib/plan/grid/survey.c \
	lib/plan/grid/wrap.c \
	lib/plan/index/device.c \
	lib/plan/index/directory.c \
	lib/plan/index/directory.h \
	lib/plan/index/index.c \
	lib/plan/index/index.h \
	lib/plan/index/setup.c \
	lib/plan/line.c \
	lib/plan/plan.c \
	lib/plan/plan.h \
	lib/plan/strided/device.c \
	lib/plan/strided/overlap.c \
	lib/plan/strided/overlap.h \
	lib/plan/strided/pieces.c \
	lib/plan/strided/reverse.c \
	lib/plan/strided/reverse.h \
	lib/plan/strided/run.c \
	lib/plan/strided/strided.h
