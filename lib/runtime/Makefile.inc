lib_libinternal_la_CFLAGS += -DBUILT_WITH='"$(CC) for $(host)"'
lib_libinternal_la_SOURCES += \
	lib/runtime/bindings.c \
	lib/runtime/connections.c \
	lib/runtime/connections.h \
	lib/runtime/deadlock.c \
	lib/runtime/deadlock.h \
	lib/runtime/departure.c \
	lib/runtime/departure.h \
	lib/runtime/dependency.c \
	lib/runtime/dependency.h \
	lib/runtime/describe.c \
	lib/runtime/init.c \
	lib/runtime/mpi_life.c \
	lib/runtime/mpi_life.h \
	lib/runtime/progress.c \
	lib/runtime/progress.h
