if HAVE_FORTRAN
noinst_PROGRAMS += examples/fortran/ring
endif
if HAVE_MPI_MODULES
noinst_PROGRAMS += examples/fortran/three-fields examples/fortran/staggered
endif

fortran_libs = lib/librdma_fortran.la lib/librdma.la

examples_fortran_ring_SOURCES = examples/fortran/ring.f90
examples_fortran_ring_LDADD = $(fortran_libs)
examples_fortran_three_fields_SOURCES = examples/fortran/three-fields.f90
examples_fortran_three_fields_LDADD = $(fortran_libs)
examples_fortran_staggered_SOURCES = examples/fortran/staggered.f90
examples_fortran_staggered_LDADD = $(fortran_libs)

$(examples_fortran_ring_OBJECTS) $(examples_fortran_three_fields_OBJECTS) \
	$(examples_fortran_staggered_OBJECTS): bindings/fortran/rdma.lo
