lib_libinternal_la_SOURCES += \
	lib/queue/batch.c \
	lib/queue/batch.h \
	lib/queue/inbox.c \
	lib/queue/inbox.h \
	lib/queue/operation.h \
	lib/queue/queue.c \
	lib/queue/queue.h \
	lib/queue/queue_add.c \
	lib/queue/scratch.c \
	lib/queue/scratch.h
