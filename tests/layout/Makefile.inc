tests_check_rdma_SOURCES += \
	tests/layout/float_traps.c \
	tests/layout/loops.c \
	tests/layout/overlaps.c
