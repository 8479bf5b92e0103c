if HAVE_CXX
check_PROGRAMS += tests/bindings/cxx/check-cxx tests/bindings/cxx/exits
endif
TESTS += tests/bindings/cxx/test.sh tests/bindings/cxx/exits.sh
EXTRA_DIST += tests/bindings/cxx/test.sh tests/bindings/cxx/exits.sh
EXTRA_DIST += tests/bindings/cxx/refused.cpp tests/bindings/cxx/.clang-tidy
EXTRA_DIST += tests/bindings/at_once.sh tests/bindings/common.sh
AM_TESTS_ENVIRONMENT += export MPICXX='$(MPICXX)' MPIFC='$(MPIFC)';

tests_bindings_cxx_check_cxx_SOURCES = \
	tests/bindings/cxx/checks.hpp tests/bindings/cxx/collectives.cpp tests/bindings/cxx/destructors.cpp \
	tests/bindings/cxx/halos.cpp tests/bindings/cxx/main.cpp tests/bindings/cxx/transfers.cpp
tests_bindings_cxx_check_cxx_LDFLAGS = -pthread
tests_bindings_cxx_check_cxx_LDADD = lib/librdma.la
tests_bindings_cxx_exits_SOURCES = tests/bindings/cxx/checks.hpp tests/bindings/cxx/exits.cpp
tests_bindings_cxx_exits_LDADD = lib/librdma.la
