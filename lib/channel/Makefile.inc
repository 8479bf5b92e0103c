lib_libinternal_la_SOURCES += \
	lib/channel/channel.c \
	lib/channel/channel.h \
	lib/channel/device_buffers.c \
	lib/channel/device_buffers.h \
	lib/channel/device_path.c \
	lib/channel/device_receive.c \
	lib/channel/device_send.c \
	lib/channel/device_step.c \
	lib/channel/device_step.h \
	lib/channel/events.c \
	lib/channel/renew.h \
	lib/channel/pipeline.c \
	lib/channel/pipeline.h \
	lib/channel/sparse_exchange.c \
	lib/channel/sparse_exchange.h \
	lib/channel/step.c
