# These are BSPlib programs like any other, so they need no Check.
check_PROGRAMS += tests/bindings/bsplib/check-bsp
tests_bindings_bsplib_check_bsp_SOURCES = \
	tests/bindings/bsplib/cases.h tests/bindings/bsplib/life.c tests/bindings/bsplib/main.c tests/bindings/bsplib/misuse.c \
	tests/bindings/bsplib/model.c tests/bindings/bsplib/rules.c
tests_bindings_bsplib_check_bsp_LDADD = lib/librdma_bsp.la

TESTS += tests/bindings/bsplib/test.sh
EXTRA_DIST += tests/bindings/bsplib/test.sh tests/bindings/bsplib/c89.c
