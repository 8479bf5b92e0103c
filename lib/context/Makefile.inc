lib_libinternal_la_SOURCES += \
	lib/context/context.h \
	lib/context/devices.c \
	lib/context/devices.h \
	lib/context/errors.c \
	lib/context/memtype.c \
	lib/context/memtype.h \
	lib/context/stats.c \
	lib/context/thread_queues.c \
	lib/context/thread_queues.h
