tests_check_rdma_SOURCES += \
	tests/transport/confinement.c \
	tests/transport/consensus.c \
	tests/transport/endpoints.c \
	tests/transport/incast.c \
	tests/transport/peer_identity.c \
	tests/transport/pinning.c \
	tests/transport/selection.c \
	tests/transport/shared_memory.c \
	tests/transport/single_copy.c
EXTRA_DIST += \
	tests/transport/races.c \
	tests/transport/verbs.sh

# tests/transport/pinning.c pretends that a network card has pinned memory.
tests_check_rdma_LDFLAGS += -Wl,--wrap=rdmai_process_status

.PHONY: check-verbs
check-verbs: tests/check-rdma$(EXEEXT)
	@$(AM_TESTS_ENVIRONMENT) bash $(top_srcdir)/tests/transport/verbs.sh
