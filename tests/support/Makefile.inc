tests_check_rdma_SOURCES += \
	tests/support/application.c \
	tests/support/application.h \
	tests/support/beacon.c \
	tests/support/beacon.h \
	tests/support/clock.c \
	tests/support/failing_calls.c \
	tests/support/faults.c \
	tests/support/faults.h \
	tests/support/grid_model.c \
	tests/support/grid_model.h \
	tests/support/halo_ring.c \
	tests/support/halo_ring.h \
	tests/support/harness.c \
	tests/support/harness.h \
	tests/support/life_cycle.c \
	tests/support/life_cycle.h \
	tests/support/mirror.c \
	tests/support/mirror.h \
	tests/support/model.h \
	tests/support/model/draw.c \
	tests/support/model/draw_collectives.c \
	tests/support/model/draw_transfers.c \
	tests/support/model/issue.c \
	tests/support/model/numbers.c \
	tests/support/model/predict.c \
	tests/support/model/run.c \
	tests/support/model/world.c \
	tests/support/model/world.h \
	tests/support/operations.c \
	tests/support/operations.h \
	tests/support/pages.c \
	tests/support/pages.h \
	tests/support/pattern/boxes.c \
	tests/support/pattern/links.c \
	tests/support/pattern/lists.c \
	tests/support/pattern/pattern.h \
	tests/support/pattern/trial.c \
	tests/support/runner.c \
	tests/support/runner.h \
	tests/support/spies.c \
	tests/support/stderr.c \
	tests/support/stderr.h \
	tests/support/spies.h \
	tests/support/trials.h \
	tests/support/vendor.c \
	tests/support/vendor.h
if HAVE_CUDA_HEADERS
tests_check_rdma_SOURCES += tests/support/vendor_cuda.c
endif
if HAVE_HIP_HEADERS
tests_check_rdma_SOURCES += tests/support/vendor_hip.c
endif
if HAVE_OPENCL_HEADERS
tests_check_rdma_SOURCES += tests/support/vendor_opencl.c
endif
EXTRA_DIST += \
	tests/support/fuzz.h \
	tests/support/tap.sh \
	tests/support/thread_mpi.c \
	tests/support/thread_mpi.h

include tests/support/standin/Makefile.inc
