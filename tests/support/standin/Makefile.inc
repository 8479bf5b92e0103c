# Loaded by path, and never installed. They are linked without libtool, which makes no shared
# object under --disable-shared.
tests_support_standin_libengine_a_SOURCES = \
	tests/support/standin/board.c tests/support/standin/copies.c tests/support/standin/engine.h tests/support/standin/events.c \
	tests/support/standin/kernels.c tests/support/standin/launches.c tests/support/standin/log.c tests/support/standin/memory.c \
	tests/support/standin/sharing.c tests/support/standin/standin.h tests/support/standin/state.c tests/support/standin/streams.c \
	tests/support/standin/virtual.c
standin_compile = $(AM_CFLAGS) $(STANDIN_CFLAGS) -I$(top_builddir) -pthread
standin_link = $(CC) $(AM_CFLAGS) $(CFLAGS) $(LDFLAGS) -shared -pthread \
	-Wl,-Bsymbolic,-z,nodelete -o $@
standins = tests/support/standin/plugin.so
check_LIBRARIES = tests/support/standin/libengine.a
tests_support_standin_libengine_a_AR = $(AR) cr
tests_support_standin_libengine_a_CFLAGS = $(standin_compile)
check_PROGRAMS += $(standins)

tests_support_standin_plugin_so_SOURCES = tests/support/standin/empty.c
tests_support_standin_plugin_so_CFLAGS = $(standin_compile)
tests_support_standin_plugin_so_LINK = $(CC) $(AM_CFLAGS) $(CFLAGS) $(LDFLAGS) -shared -o $@

if HAVE_CUDA_HEADERS
standins += tests/support/standin/cuda.so
endif
tests_support_standin_cuda_so_SOURCES = \
	tests/support/standin/cuda_calls.c tests/support/standin/cuda_contexts.c tests/support/standin/cuda_face.h \
	tests/support/standin/cuda_lookup.c
tests_support_standin_cuda_so_CFLAGS = $(standin_compile) $(TEST_CUDA_CPPFLAGS)
tests_support_standin_cuda_so_LDADD = tests/support/standin/libengine.a
tests_support_standin_cuda_so_LINK = $(standin_link)

if HAVE_HIP_HEADERS
standins += tests/support/standin/hip.so tests/support/standin/libamdhip64.so.99 tests/support/standin/hsa.so
endif
tests_support_standin_hip_so_SOURCES = \
	tests/support/standin/hip_calls.c tests/support/standin/hip_compiler.c tests/support/standin/hip_devices.c \
	tests/support/standin/hip_face.h tests/support/standin/hsa_calls.c
tests_support_standin_hip_so_CFLAGS = $(standin_compile) $(TEST_HIP_CPPFLAGS)
tests_support_standin_hip_so_LDADD = tests/support/standin/libengine.a
tests_support_standin_hip_so_LINK = $(standin_link)

# The HIP stand-in under the names of a later HIP and of HSA.
alias_link = $(standin_link) -Ltests/support/standin -Wl,--no-as-needed,-rpath,'$$ORIGIN' -l:hip.so
tests_support_standin_libamdhip64_so_99_SOURCES = tests/support/standin/empty.c
tests_support_standin_libamdhip64_so_99_CFLAGS = $(standin_compile)
tests_support_standin_libamdhip64_so_99_DEPENDENCIES = tests/support/standin/hip.so$(EXEEXT)
tests_support_standin_libamdhip64_so_99_LINK = $(alias_link)
tests_support_standin_hsa_so_SOURCES = tests/support/standin/empty.c
tests_support_standin_hsa_so_CFLAGS = $(standin_compile)
tests_support_standin_hsa_so_DEPENDENCIES = tests/support/standin/hip.so$(EXEEXT)
tests_support_standin_hsa_so_LINK = $(alias_link) -Wl,-soname,libhsa-runtime64.so.1

BUILT_SOURCES += tests/support/standin/kernel_list.h
CLEANFILES += tests/support/standin/kernel_list.h
tests/support/standin/kernel_list.h: lib/device/module.inc
	$(AM_V_GEN)$(MKDIR_P) tests/support/standin && \
	sed -n 's/^KERNEL(\([A-Za-z0-9_]*\)).*/{"\1", kernel_\1},/p' lib/device/module.inc >$@

# The CUDA example as host C++, on the stand-in.
EXTRA_DIST += tests/support/standin/runtime/cuda_runtime.h
CLEANFILES += tests/support/standin/heat-cuda tests/support/standin/heat-cuda.cpp
tests/support/standin/heat-cuda.cpp: examples/device/heat.cu
	$(AM_V_GEN)$(MKDIR_P) $(@D) && sed 's/\([a-z_]*\)<<<\(.*\)>>>(/launch(\1, \2, /' \
		$(top_srcdir)/examples/device/heat.cu >$@
tests/support/standin/heat-cuda: tests/support/standin/heat-cuda.cpp tests/support/standin/runtime/cuda_runtime.h \
		lib/librdma.la
	$(link_foreign) $(MPICXX) -DOMPI_SKIP_MPICXX $(SANITIZER_CFLAGS) -I$(top_srcdir)/include \
		-I$(top_srcdir)/tests/support/standin/runtime $(TEST_CUDA_CPPFLAGS) tests/support/standin/heat-cuda.cpp \
		$(foreign_libs) -ldl
if HAVE_CUDA_AS_CXX
check_SCRIPTS += tests/support/standin/heat-cuda
endif
