tests_check_rdma_SOURCES += \
	tests/job/allocation_failures.c \
	tests/job/error_handlers.c \
	tests/job/errors.c \
	tests/job/final_errors.c \
	tests/job/mpi_failures.c \
	tests/job/operation_retries.c \
	tests/job/timeouts.c
