lib_libinternal_la_SOURCES += \
	lib/util/address_map.c \
	lib/util/address_map.h \
	lib/util/buffer.c \
	lib/util/buffer.h \
	lib/util/common.h \
	lib/util/float_env.h \
	lib/util/interval_tree.c \
	lib/util/interval_tree.h \
	lib/util/output.h \
	lib/util/pids.c \
	lib/util/pids.h \
	lib/util/pool.c \
	lib/util/pool.h \
	lib/util/process.c \
	lib/util/process.h \
	lib/util/ranges.c \
	lib/util/ranges.h \
	lib/util/settings.c \
	lib/util/settings.h \
	lib/util/sort.c \
	lib/util/sort.h \
	lib/util/tuner.c \
	lib/util/tuner.h
