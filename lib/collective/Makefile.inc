lib_libinternal_la_SOURCES += \
	lib/collective/collective.c \
	lib/collective/collective.h
