lib_libinternal_la_SOURCES += \
	lib/memory/region_cache.c \
	lib/memory/region_cache.h \
	lib/memory/slots.c \
	lib/memory/slots.h
