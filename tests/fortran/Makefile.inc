if HAVE_FORTRAN
check_PROGRAMS += tests/fortran/check-fortran
endif
TESTS += tests/fortran/test.sh
EXTRA_DIST += tests/fortran/test.sh tests/fortran/refused.f90

tests_fortran_check_fortran_SOURCES = tests/fortran/checks.f90 tests/fortran/devices.f90 \
	tests/fortran/halos.f90 tests/fortran/main.f90 tests/fortran/transfers.f90
tests_fortran_check_fortran_LDADD = $(fortran_libs)

fortran_suites = tests/fortran/devices.$(OBJEXT) tests/fortran/halos.$(OBJEXT) \
	tests/fortran/transfers.$(OBJEXT)
tests/fortran/checks.$(OBJEXT): lib/fortran/rdma.lo
$(fortran_suites): tests/fortran/checks.$(OBJEXT)
tests/fortran/main.$(OBJEXT): $(fortran_suites)
