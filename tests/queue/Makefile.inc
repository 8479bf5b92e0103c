tests_check_rdma_SOURCES += \
	tests/queue/batch_decoding.c \
	tests/queue/damaged_batches.c \
	tests/queue/memory.c
EXTRA_DIST += \
	tests/queue/fuzz_batch.c
