tests_check_rdma_SOURCES += \
	tests/bindings/c/communicators.c \
	tests/bindings/c/interrupts.c \
	tests/bindings/c/refusals.c
