if HAVE_CXX
check_PROGRAMS += tests/cxx/check-cxx tests/cxx/exits
endif
TESTS += tests/cxx/test.sh tests/cxx/exits.sh
EXTRA_DIST += tests/cxx/test.sh tests/cxx/exits.sh
EXTRA_DIST += tests/cxx/refused.cpp tests/cxx/.clang-tidy tests/languages.sh
AM_TESTS_ENVIRONMENT += export MPICXX='$(MPICXX)' MPIFC='$(MPIFC)';

tests_cxx_check_cxx_SOURCES = \
	tests/cxx/checks.hpp tests/cxx/destructors.cpp tests/cxx/halos.cpp tests/cxx/main.cpp \
	tests/cxx/transfers.cpp
tests_cxx_check_cxx_LDADD = lib/librdma.la
tests_cxx_exits_SOURCES = tests/cxx/checks.hpp tests/cxx/exits.cpp
tests_cxx_exits_LDADD = lib/librdma.la
