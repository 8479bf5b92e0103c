tests_check_rdma_SOURCES += \
	tests/device/bounce.c \
	tests/device/common.h \
	tests/device/conformance.c \
	tests/device/copy_batches.c \
	tests/device/driver.c \
	tests/device/fast_paths.c \
	tests/device/ipc.c \
	tests/device/ipc_exports.c \
	tests/device/jobs.c \
	tests/device/kernels.c \
	tests/device/last_error.c \
	tests/device/loading.c \
	tests/device/memory.c \
	tests/device/open_close.c \
	tests/device/standin_rules.c \
	tests/device/startup.c \
	tests/device/stream_order.c \
	tests/device/streams.c \
	tests/device/virtual_memory.c
if HAVE_CUDA_HEADERS
tests_check_rdma_SOURCES += tests/device/cuda_abi.c
endif
if HAVE_HIP_HEADERS
tests_check_rdma_SOURCES += tests/device/hip_abi.c
endif
if HAVE_OPENCL_HEADERS
tests_check_rdma_SOURCES += tests/device/opencl.c
endif
EXTRA_DIST += \
	tests/device/check-gpu.sh \
	tests/device/openmp.c \
	tests/device/programs.sh \
	tests/device/test.sh
TESTS += tests/device/test.sh
EXTRA_DIST += tools/gpu-kit

CLEANFILES += tests/device/openmp
tests/device/openmp: tests/device/openmp.c lib/librdma.la
	$(link_foreign) $(OFFLOAD_MPICC) -I$(top_srcdir)/include $(top_srcdir)/tests/device/openmp.c \
		$(foreign_libs)
if HAVE_OFFLOAD
check_SCRIPTS += tests/device/openmp
endif

gpu_programs = tools/bench/rdma-bench tools/info/rdma-info $(check_SCRIPTS) $(python_staged)
if HAVE_CHECK
gpu_programs += tests/check-rdma
endif
if HAVE_NVCC
gpu_programs += examples/device/heat-cuda
endif

.PHONY: check-devices check-gpu gpu-programs
gpu-programs: $(BUILT_SOURCES)
	@$(MAKE) $(AM_MAKEFLAGS) $(gpu_programs)
check-gpu: gpu-programs
	@$(AM_TESTS_ENVIRONMENT) bash $(top_srcdir)/tests/device/check-gpu.sh
check-devices: gpu-programs
	@$(AM_TESTS_ENVIRONMENT) TEST_SOAK=1 RUN_SECONDS=$${RUN_SECONDS:-600} \
		tests/check-rdma TEST_DEVICE=
