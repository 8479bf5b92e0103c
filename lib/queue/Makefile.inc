lib_libinternal_la_SOURCES += \
	lib/queue/append.h \
	lib/queue/batch.h \
	lib/queue/bundle.h \
	lib/queue/inbox.c \
	lib/queue/inbox.h \
	lib/queue/indexed.c \
	lib/queue/merge.c \
	lib/queue/operation.h \
	lib/queue/outbox.c \
	lib/queue/outbox.h \
	lib/queue/queue.c \
	lib/queue/queue.h \
	lib/queue/queue_add.c \
	lib/queue/reader.c \
	lib/queue/reader.h \
	lib/queue/replies.h \
	lib/queue/scratch.c \
	lib/queue/scratch.h \
	lib/queue/tally.c \
	lib/queue/tally.h
