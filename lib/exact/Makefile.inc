lib_libinternal_la_SOURCES += \
	lib/exact/blocks.h \
	lib/exact/device.c \
	lib/exact/digits.h \
	lib/exact/exact.h \
	lib/exact/host.c \
	lib/exact/sum.c \
	lib/exact/terms.c \
	lib/exact/terms.h
