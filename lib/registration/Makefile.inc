lib_libinternal_la_SOURCES += \
	lib/registration/abandon.c \
	lib/registration/abandon.h \
	lib/registration/alloc.c \
	lib/registration/extents.c \
	lib/registration/extents.h \
	lib/registration/hold.c \
	lib/registration/hold.h \
	lib/registration/register.c \
	lib/registration/register.h
