if HAVE_FORTRAN
check_PROGRAMS += tests/bindings/fortran/check-fortran
endif
if HAVE_MPI_MODULES
check_PROGRAMS += tests/bindings/fortran/communicators
endif
AM_TESTS_ENVIRONMENT += export MPI_MODULES='$(MPI_MODULES)';
TESTS += tests/bindings/fortran/test.sh
EXTRA_DIST += tests/bindings/fortran/test.sh tests/bindings/fortran/refused.f90 tests/bindings/fortran/kinds.awk

tests_bindings_fortran_check_fortran_SOURCES = tests/bindings/fortran/checks.f90 tests/bindings/fortran/collectives.f90 \
	tests/bindings/fortran/devices.f90 tests/bindings/fortran/halos.f90 tests/bindings/fortran/irregular.f90 \
	tests/bindings/fortran/cells.f90 tests/bindings/fortran/main.f90 tests/bindings/fortran/shapes.f90 \
	tests/bindings/fortran/sources.f90 tests/bindings/fortran/transfers.f90
tests_bindings_fortran_check_fortran_LDADD = $(fortran_libs) -lpthread
tests_bindings_fortran_communicators_SOURCES = tests/bindings/fortran/checks.f90 tests/bindings/fortran/communicators.f90
tests_bindings_fortran_communicators_LDADD = $(fortran_libs)

fortran_suites = tests/bindings/fortran/collectives.$(OBJEXT) tests/bindings/fortran/irregular.$(OBJEXT) \
	tests/bindings/fortran/devices.$(OBJEXT) tests/bindings/fortran/halos.$(OBJEXT) tests/bindings/fortran/cells.$(OBJEXT) \
	tests/bindings/fortran/shapes.$(OBJEXT) tests/bindings/fortran/sources.$(OBJEXT) tests/bindings/fortran/transfers.$(OBJEXT)
tests/bindings/fortran/checks.$(OBJEXT): bindings/fortran/rdma.lo
$(fortran_suites) tests/bindings/fortran/communicators.$(OBJEXT): tests/bindings/fortran/checks.$(OBJEXT)
tests/bindings/fortran/main.$(OBJEXT): $(fortran_suites)
