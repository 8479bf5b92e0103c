EXTRA_DIST += examples/device/heat.cu examples/device/pencils.c examples/device/test.sh
CLEANFILES += examples/device/heat-cuda examples/device/heat-cuda.o examples/device/pencils
TESTS += examples/device/test.sh

# For programs that another compiler builds. They run from the build tree with no wrapper.
link_foreign = $(AM_V_GEN)$(MKDIR_P) $(@D) && $(LIBTOOL) $(AM_V_lt) --tag=CC --mode=link
foreign_libs = -no-install -o $@ $(LDFLAGS) lib/librdma.la -lm

# Not a part of "make" or "make check": it needs a GPU, and nvcc is particular about compilers.
examples/device/heat-cuda.o: examples/device/heat.cu $(include_HEADERS)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(NVCC) -ccbin '$(MPICC)' -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX \
		-I$(top_srcdir)/include $(NVCCFLAGS) -c -o $@ $(top_srcdir)/examples/device/heat.cu
examples/device/heat-cuda: examples/device/heat-cuda.o lib/librdma.la
	$(link_foreign) $(CC) $(SANITIZER_CFLAGS) examples/device/heat-cuda.o $(foreign_libs) \
		-L"$$(dirname '$(NVCC)')/../lib64" -lcudart_static -lstdc++ -ldl -lrt -pthread

examples/device/pencils: examples/device/pencils.c lib/librdma.la
	$(link_foreign) $(OFFLOAD_MPICC) -I$(top_srcdir)/include \
		$(top_srcdir)/examples/device/pencils.c $(foreign_libs)
if HAVE_OFFLOAD
check_SCRIPTS += examples/device/pencils
endif
