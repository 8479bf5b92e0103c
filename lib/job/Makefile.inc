lib_libinternal_la_SOURCES += \
	lib/job/interrupt.c \
	lib/job/interrupt.h \
	lib/job/job.c \
	lib/job/job.h \
	lib/job/node.c \
	lib/job/node.h \
	lib/job/progress_thread.c \
	lib/job/progress_thread.h \
	lib/job/quota.c \
	lib/job/quota.h \
	lib/job/report.c \
	lib/job/report.h \
	lib/job/spelling.c \
	lib/job/spelling.h \
	lib/job/threads.c \
	lib/job/threads.h \
	lib/job/wait.c \
	lib/job/wait.h
