tests_check_rdma_SOURCES += \
	tests/superstep/accumulates.c \
	tests/superstep/atomics.c \
	tests/superstep/device_operations.c \
	tests/superstep/device_outbox.c \
	tests/superstep/device_random.c \
	tests/superstep/device_transfers.c \
	tests/superstep/device_waits.c \
	tests/superstep/fences.c \
	tests/superstep/huge.c \
	tests/superstep/in_use.c \
	tests/superstep/indexed.c \
	tests/superstep/long_lists.c \
	tests/superstep/lookups.c \
	tests/superstep/messages.c \
	tests/superstep/peer_atomics.c \
	tests/superstep/peer_fences.c \
	tests/superstep/random.c \
	tests/superstep/random_calls.c \
	tests/superstep/resources.c \
	tests/superstep/strided.c \
	tests/superstep/tallies.c \
	tests/superstep/transposes.c
