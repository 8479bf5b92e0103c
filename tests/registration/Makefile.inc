tests_check_rdma_SOURCES += \
	tests/registration/holds.c \
	tests/registration/limits.c \
	tests/registration/regions.c
