lib_libinternal_la_SOURCES += \
	lib/collective/algorithms.c \
	lib/collective/algorithms.h \
	lib/collective/calls.c \
	lib/collective/collective.c \
	lib/collective/collective.h \
	lib/collective/fold.c \
	lib/collective/fold.h \
	lib/collective/mismatch.c \
	lib/collective/mismatch.h \
	lib/collective/shape.h
