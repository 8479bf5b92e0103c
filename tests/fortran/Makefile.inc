if HAVE_FORTRAN
check_PROGRAMS += tests/fortran/check-fortran
endif
if HAVE_MPI_MODULES
check_PROGRAMS += tests/fortran/communicators
endif
AM_TESTS_ENVIRONMENT += export MPI_MODULES='$(MPI_MODULES)';
TESTS += tests/fortran/test.sh
EXTRA_DIST += tests/fortran/test.sh tests/fortran/refused.f90

tests_fortran_check_fortran_SOURCES = tests/fortran/checks.f90 tests/fortran/devices.f90 \
	tests/fortran/halos.f90 tests/fortran/main.f90 tests/fortran/shapes.f90 \
	tests/fortran/sources.f90 tests/fortran/transfers.f90
tests_fortran_check_fortran_LDADD = $(fortran_libs)
tests_fortran_communicators_SOURCES = tests/fortran/checks.f90 tests/fortran/communicators.f90
tests_fortran_communicators_LDADD = $(fortran_libs)

fortran_suites = tests/fortran/devices.$(OBJEXT) tests/fortran/halos.$(OBJEXT) \
	tests/fortran/shapes.$(OBJEXT) tests/fortran/sources.$(OBJEXT) tests/fortran/transfers.$(OBJEXT)
tests/fortran/checks.$(OBJEXT): bindings/fortran/rdma.lo
$(fortran_suites) tests/fortran/communicators.$(OBJEXT): tests/fortran/checks.$(OBJEXT)
tests/fortran/main.$(OBJEXT): $(fortran_suites)
