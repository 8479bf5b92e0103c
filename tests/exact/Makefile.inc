tests_check_rdma_SOURCES += \
	tests/exact/cases.c \
	tests/exact/cases.h \
	tests/exact/device.c \
	tests/exact/oracle.c \
	tests/exact/sums.c
