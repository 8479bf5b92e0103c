include_HEADERS += \
	include/rdma_cuda.h include/rdma_device.h include/rdma_hip.h include/rdma_opencl.h
lib_libinternal_la_CFLAGS += $(OPENCL_CPPFLAGS)
lib_libinternal_la_SOURCES += \
	lib/device/adopt.c \
	lib/device/backend.h \
	lib/device/bounce.c \
	lib/device/bounce.h \
	lib/device/caller.h \
	lib/device/copies.c \
	lib/device/cuda/cuda.c \
	lib/device/cuda/cuda_driver.h \
	lib/device/device.h \
	lib/device/driver.h \
	lib/device/driver_ipc.h \
	lib/device/events.c \
	lib/device/heap.c \
	lib/device/heap.h \
	lib/device/hip/hip.c \
	lib/device/hip/hip_runtime.h \
	lib/device/hip/hsa.c \
	lib/device/hip/hsa.h \
	lib/device/ipc.c \
	lib/device/ipc_group.c \
	lib/device/ipc_group.h \
	lib/device/kernels.c \
	lib/device/layer.c \
	lib/device/layer.h \
	lib/device/loader_watch.c \
	lib/device/loader_watch.h \
	lib/device/memory.c \
	lib/device/pieces.c \
	lib/device/runtime.c \
	lib/device/small_transfers.c \
	lib/device/small_transfers.h \
	lib/device/streams.c \
	lib/device/twins.c

if HAVE_OPENCL
lib_libinternal_la_SOURCES += \
	lib/device/opencl/opencl.c \
	lib/device/opencl/opencl.h \
	lib/device/opencl/kernels.c \
	lib/device/opencl/memory.c \
	lib/device/opencl/queues.c
else
lib_libinternal_la_SOURCES += lib/device/opencl/absent.c
endif

EXTRA_DIST += $(kernel_sources) lib/device/make-module

make_module = $(SHELL) $(top_srcdir)/lib/device/make-module
nodist_lib_libinternal_la_SOURCES = lib/device/module.c
CLEANFILES += lib/device/module.c lib/device/module.inc lib/device/module.ptx

lib/device/module.inc: $(kernel_sources) lib/device/make-module Makefile
	$(AM_V_GEN)$(MKDIR_P) lib/device && \
	$(make_module) join $(top_srcdir) $(kernel_sources) >$@.tmp && mv $@.tmp $@

lib/device/module.ptx: lib/device/module.inc
if HAVE_PTX
	$(AM_V_GEN)$(PTXCC) $(PTXFLAGS) -o $@ lib/device/module.inc
else
	$(AM_V_GEN): >$@
endif

lib/device/module.c: lib/device/module.inc lib/device/module.ptx
	$(AM_V_GEN)$(make_module) embed lib/device/module.inc lib/device/module.ptx >$@.tmp && \
	mv $@.tmp $@
