# The tests look for what an optimiser breaks, so a plain FCFLAGS=-g must not turn it off.
AM_FCFLAGS = -O2 $(WARN_FCFLAGS) $(SANITIZER_CFLAGS)
fortran_parts = lib/fortran/core.fi lib/fortran/device.fi lib/fortran/halo.fi \
	lib/fortran/private.fi lib/fortran/types.fi
EXTRA_DIST += $(fortran_parts)

if HAVE_FORTRAN
lib_LTLIBRARIES += lib/librdma_fortran.la
nodist_fmod_DATA = rdma.mod
pkgconfig_DATA += rdma-fortran.pc
endif

lib_librdma_fortran_la_SOURCES = \
	lib/fortran/array.c \
	lib/fortran/binding.h \
	lib/fortran/core.c \
	lib/fortran/descriptor.h \
	lib/fortran/device.c \
	lib/fortran/errors.c \
	lib/fortran/exchange.c \
	lib/fortran/pack.c \
	lib/fortran/plan.h \
	lib/fortran/plans.c \
	lib/fortran/rdma.f90 \
	lib/fortran/remote.c \
	lib/fortran/strided.c \
	lib/fortran/transfer.c
lib_librdma_fortran_la_CPPFLAGS = $(AM_CPPFLAGS) $(FORTRAN_CPPFLAGS)
# The prototypes of the C functions are the module's interfaces.
lib_librdma_fortran_la_CFLAGS = $(AM_CFLAGS) $(LIB_CFLAGS) -Wno-missing-prototypes
lib_librdma_fortran_la_LIBADD = lib/librdma.la
lib_librdma_fortran_la_LDFLAGS = -version-info 0:0:0 -no-undefined $(LIB_LDFLAGS)

# The compiler writes a module's file into the top directory, and leaves an unchanged one alone. So
# whatever uses the module depends on the object.
lib/fortran/rdma.lo: $(fortran_parts)
rdma.mod: lib/fortran/rdma.lo
	@test -f $@ || { rm -f lib/fortran/rdma.lo && $(MAKE) $(AM_MAKEFLAGS) lib/fortran/rdma.lo; }
CLEANFILES += *.mod
