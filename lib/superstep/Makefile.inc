lib_libinternal_la_SOURCES += \
	lib/superstep/apply.c \
	lib/superstep/conflicts.c \
	lib/superstep/events.c \
	lib/superstep/events.h \
	lib/superstep/fence.c \
	lib/superstep/fence.h \
	lib/superstep/indexed.c \
	lib/superstep/messages.c \
	lib/superstep/peer_list.c \
	lib/superstep/peers.c \
	lib/superstep/peers.h \
	lib/superstep/replies.c \
	lib/superstep/replies.h \
	lib/superstep/request.c \
	lib/superstep/request.h \
	lib/superstep/schedule.c \
	lib/superstep/schedule.h \
	lib/superstep/strays.c \
	lib/superstep/strays.h \
	lib/superstep/strided.c \
	lib/superstep/submit.h \
	lib/superstep/superstep.c \
	lib/superstep/superstep.h \
	lib/superstep/transfer.c
