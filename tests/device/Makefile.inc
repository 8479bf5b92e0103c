if HAVE_CHECK
check_PROGRAMS += tests/device/check-device
TESTS += tests/device/check-device
endif

tests_device_check_device_SOURCES = \
	tests/device/api.c tests/device/api.h tests/device/api_driver.c tests/device/api_memory.c \
	tests/device/api_pieces.c tests/device/api_sharing.c tests/device/api_streams.c \
	$(device_halo_tests) \
	tests/device/application.c tests/device/application.h \
	tests/device/callers_work.c \
	tests/device/closing.c \
	tests/device/conformance.c \
	tests/device/exports.c \
	tests/device/jobs.c \
	tests/device/loading.c \
	tests/device/strictness.c \
	tests/device/supersteps.c $(model_tests) \
	tests/device/transfers.c \
	tests/device/traps.c \
	tests/device/vendor.c tests/device/vendor.h
if HAVE_CUDA_HEADERS
tests_device_check_device_SOURCES += tests/device/cuda_abi.c tests/device/vendor_cuda.c
endif
if HAVE_HIP_HEADERS
tests_device_check_device_SOURCES += tests/device/hip_abi.c tests/device/vendor_hip.c
endif
if HAVE_OPENCL_HEADERS
tests_device_check_device_SOURCES += tests/device/api_opencl.c tests/device/vendor_opencl.c
endif
tests_device_check_device_CFLAGS = \
	$(harness_compile) $(TEST_CUDA_CPPFLAGS) $(TEST_HIP_CPPFLAGS) $(TEST_OPENCL_CPPFLAGS)
tests_device_check_device_LDFLAGS = $(harness_link)
tests_device_check_device_LDADD = $(harness_libs)
EXTRA_tests_device_check_device_DEPENDENCIES = $(standins)

EXTRA_DIST += tests/device/check-gpu.sh tests/device/openmp.c tests/device/programs.sh tools/gpu-kit
CLEANFILES += tests/device/openmp
tests/device/openmp: tests/device/openmp.c lib/librdma.la
	$(link_foreign) $(OFFLOAD_MPICC) -I$(top_srcdir)/include $(top_srcdir)/tests/device/openmp.c \
		$(foreign_libs)
if HAVE_OFFLOAD
check_SCRIPTS += tests/device/openmp
endif

gpu_programs = tools/bench/rdma-bench $(check_SCRIPTS)
if HAVE_CHECK
gpu_programs += tests/device/check-device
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
	@$(AM_TESTS_ENVIRONMENT) TEST_THOROUGH=1 RUN_SECONDS=$${RUN_SECONDS:-600} \
		tests/device/check-device
