# The tests look for what an optimiser breaks, so a plain FCFLAGS=-g must not turn it off.
AM_FCFLAGS = -O2 $(WARN_FCFLAGS) $(SANITIZER_CFLAGS)
fortran_parts = bindings/fortran/collective.fi bindings/fortran/core.fi \
	bindings/fortran/device.fi bindings/fortran/halo.fi bindings/fortran/irregular.fi \
	bindings/fortran/private.fi bindings/fortran/types.fi
EXTRA_DIST += $(fortran_parts)

if HAVE_FORTRAN
lib_LTLIBRARIES += lib/librdma_fortran.la
nodist_fmod_DATA = rdma.mod
pkgconfig_DATA += rdma-fortran.pc
endif

lib_librdma_fortran_la_SOURCES = \
	bindings/fortran/array.c \
	bindings/fortran/binding.h \
	bindings/fortran/boxes.c \
	bindings/fortran/collective.c \
	bindings/fortran/core.c \
	bindings/fortran/descriptor.h \
	bindings/fortran/device.c \
	bindings/fortran/errors.c \
	bindings/fortran/exchange.c \
	bindings/fortran/indexed.c \
	bindings/fortran/lists.c \
	bindings/fortran/pack.c \
	bindings/fortran/plan.h \
	bindings/fortran/plans.c \
	bindings/fortran/rdma.f90 \
	bindings/fortran/remote.c \
	bindings/fortran/strided.c \
	bindings/fortran/transfer.c
lib_librdma_fortran_la_CPPFLAGS = $(AM_CPPFLAGS) $(FORTRAN_CPPFLAGS)
# The prototypes of the C functions are the module's interfaces.
lib_librdma_fortran_la_CFLAGS = $(AM_CFLAGS) $(LIB_CFLAGS) -Wno-missing-prototypes
lib_librdma_fortran_la_LIBADD = lib/layout/libstrided.la lib/librdma.la
lib_librdma_fortran_la_LDFLAGS = -version-info 0:0:0 -no-undefined $(LIB_LDFLAGS)

# The compiler writes a module's file into the top directory, and leaves an unchanged one alone. So
# whatever uses the module depends on the object.
bindings/fortran/rdma.lo: $(fortran_parts)
rdma.mod: bindings/fortran/rdma.lo
	@test -f $@ || { rm -f bindings/fortran/rdma.lo && $(MAKE) $(AM_MAKEFLAGS) bindings/fortran/rdma.lo; }
CLEANFILES += *.mod
