# Loaded by path, and never installed. They are linked without libtool, which makes no shared
# object under --disable-shared.
tests_standin_libengine_a_SOURCES = \
	tests/standin/board.c tests/standin/copies.c tests/standin/engine.h tests/standin/events.c \
	tests/standin/kernels.c tests/standin/launches.c tests/standin/memory.c \
	tests/standin/sharing.c tests/standin/standin.h tests/standin/state.c tests/standin/streams.c
standin_compile = $(AM_CFLAGS) $(STANDIN_CFLAGS) -I$(top_builddir) -pthread
standin_link = $(CC) $(AM_CFLAGS) $(CFLAGS) $(LDFLAGS) -shared -pthread \
	-Wl,-Bsymbolic,-z,nodelete -o $@
standins = tests/standin/plugin.so
check_LIBRARIES = tests/standin/libengine.a
tests_standin_libengine_a_AR = $(AR) cr
tests_standin_libengine_a_CFLAGS = $(standin_compile)
check_PROGRAMS += $(standins)

tests_standin_plugin_so_SOURCES = tests/standin/empty.c
tests_standin_plugin_so_CFLAGS = $(standin_compile)
tests_standin_plugin_so_LINK = $(CC) $(AM_CFLAGS) $(CFLAGS) $(LDFLAGS) -shared -o $@

if HAVE_CUDA_HEADERS
standins += tests/standin/cuda.so
endif
tests_standin_cuda_so_SOURCES = \
	tests/standin/cuda_calls.c tests/standin/cuda_contexts.c tests/standin/cuda_face.h \
	tests/standin/cuda_lookup.c
tests_standin_cuda_so_CFLAGS = $(standin_compile) $(TEST_CUDA_CPPFLAGS)
tests_standin_cuda_so_LDADD = tests/standin/libengine.a
tests_standin_cuda_so_LINK = $(standin_link)

if HAVE_HIP_HEADERS
standins += tests/standin/hip.so tests/standin/libamdhip64.so.99 tests/standin/hsa.so
endif
tests_standin_hip_so_SOURCES = \
	tests/standin/hip_calls.c tests/standin/hip_compiler.c tests/standin/hip_devices.c \
	tests/standin/hip_face.h tests/standin/hsa_calls.c
tests_standin_hip_so_CFLAGS = $(standin_compile) $(TEST_HIP_CPPFLAGS)
tests_standin_hip_so_LDADD = tests/standin/libengine.a
tests_standin_hip_so_LINK = $(standin_link)

# The HIP stand-in under the names of a later HIP and of HSA.
alias_link = $(standin_link) -Ltests/standin -Wl,--no-as-needed,-rpath,'$$ORIGIN' -l:hip.so
tests_standin_libamdhip64_so_99_SOURCES = tests/standin/empty.c
tests_standin_libamdhip64_so_99_CFLAGS = $(standin_compile)
tests_standin_libamdhip64_so_99_DEPENDENCIES = tests/standin/hip.so$(EXEEXT)
tests_standin_libamdhip64_so_99_LINK = $(alias_link)
tests_standin_hsa_so_SOURCES = tests/standin/empty.c
tests_standin_hsa_so_CFLAGS = $(standin_compile)
tests_standin_hsa_so_DEPENDENCIES = tests/standin/hip.so$(EXEEXT)
tests_standin_hsa_so_LINK = $(alias_link) -Wl,-soname,libhsa-runtime64.so.1

BUILT_SOURCES += tests/standin/kernel_list.h
CLEANFILES += tests/standin/kernel_list.h
tests/standin/kernel_list.h: lib/device/module.inc
	$(AM_V_GEN)$(MKDIR_P) tests/standin && \
	sed -n 's/^KERNEL(\([A-Za-z0-9_]*\)).*/{"\1", kernel_\1},/p' lib/device/module.inc >$@

# The CUDA example as host C++, on the stand-in.
EXTRA_DIST += tests/standin/runtime/cuda_runtime.h
CLEANFILES += tests/standin/heat-cuda tests/standin/heat-cuda.cpp
tests/standin/heat-cuda.cpp: examples/device/heat.cu
	$(AM_V_GEN)$(MKDIR_P) $(@D) && sed 's/\([a-z_]*\)<<<\(.*\)>>>(/launch(\1, \2, /' \
		$(top_srcdir)/examples/device/heat.cu >$@
tests/standin/heat-cuda: tests/standin/heat-cuda.cpp tests/standin/runtime/cuda_runtime.h \
		lib/librdma.la
	$(link_foreign) $(MPICXX) -DOMPI_SKIP_MPICXX $(SANITIZER_CFLAGS) -I$(top_srcdir)/include \
		-I$(top_srcdir)/tests/standin/runtime $(TEST_CUDA_CPPFLAGS) tests/standin/heat-cuda.cpp \
		$(foreign_libs) -ldl
if HAVE_CUDA_AS_CXX
check_SCRIPTS += tests/standin/heat-cuda
endif
