lib_libinternal_la_SOURCES += \
	lib/channel/channel.c \
	lib/channel/channel.h \
	lib/channel/device_buffers.h \
	lib/channel/device_receive.c \
	lib/channel/device_send.c \
	lib/channel/device_setup.c \
	lib/channel/device_step.h \
	lib/channel/sparse_exchange.c
