lib_libinternal_la_SOURCES += \
	lib/mpi/abort.h \
	lib/mpi/identity.h \
	lib/mpi/init.h \
	lib/mpi/launcher.c \
	lib/mpi/launcher.h \
	lib/mpi/quirks.c \
	lib/mpi/quirks.h
