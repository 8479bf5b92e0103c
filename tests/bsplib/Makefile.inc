# These are BSPlib programs like any other, so they need no Check.
check_PROGRAMS += tests/bsplib/check-bsp
tests_bsplib_check_bsp_SOURCES = \
	tests/bsplib/cases.h tests/bsplib/life.c tests/bsplib/main.c tests/bsplib/misuse.c \
	tests/bsplib/model.c tests/bsplib/rules.c
tests_bsplib_check_bsp_LDADD = lib/librdma_bsp.la

TESTS += tests/bsplib/test.sh
EXTRA_DIST += tests/bsplib/test.sh tests/bsplib/c89.c
