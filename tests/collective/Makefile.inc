tests_check_rdma_SOURCES += \
	tests/collective/devices.c \
	tests/collective/fences.c \
	tests/collective/refusals.c \
	tests/collective/results.c \
	tests/collective/sample.c \
	tests/collective/sample.h \
	tests/collective/timeouts.c
