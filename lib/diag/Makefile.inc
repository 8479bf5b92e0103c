lib_libinternal_la_SOURCES += \
	lib/diag/check.c \
	lib/diag/check.h \
	lib/diag/check_mapped.c \
	lib/diag/check_overlaps.c \
	lib/diag/check_queued.c \
	lib/diag/check_report.c \
	lib/diag/device_use.c \
	lib/diag/device_use.h \
	lib/diag/diag.c \
	lib/diag/diag.h \
	lib/diag/events.h \
	lib/diag/json.c \
	lib/diag/json.h \
	lib/diag/neighbours.c \
	lib/diag/neighbours.h \
	lib/diag/profiler.h \
	lib/diag/snapshot.c \
	lib/diag/snapshot.h \
	lib/diag/stats.c \
	lib/diag/trace.c \
	lib/diag/trace.h \
	lib/diag/trace_path.c

if HAVE_NVTX
lib_libinternal_la_SOURCES += lib/diag/nvtx.c
lib_libinternal_la_CFLAGS += $(NVTX_CPPFLAGS)
else
lib_libinternal_la_SOURCES += lib/diag/nvtx_absent.c
endif
