tests_check_rdma_SOURCES += \
	tests/context/concurrent.c \
	tests/context/openmp_queues.c \
	tests/context/queue_life.c \
	tests/context/queue_rules.c \
	tests/context/scale.c \
	tests/context/threads.c
EXTRA_DIST += \
	tests/context/queue_races.c

# The counts of doc/scale.md. Pretend hosts need root.
.PHONY: check-scale
check-scale: tests/check-rdma$(EXEEXT)
	@$(AM_TESTS_ENVIRONMENT) export RDMA_DENSE_MAX=0 TEST_FAR=msg RUN_SECONDS=$${RUN_SECONDS:-600}; \
	for job in 'msg 64' 'auto 64' 'auto 16x2'; do \
		set -- $$job; echo "# $$1 on $$2"; \
		RDMA_TRANSPORT=$$1 "$$MPI_RUN" "$$MPIEXEC" $$2 tests/check-rdma --inside scale || exit; \
	done
