noinst_PROGRAMS += examples/cg/cg

examples_cg_cg_SOURCES = examples/cg/cg.c examples/cg/matrix.c examples/cg/matrix.h \
	examples/cg/market.c examples/cg/market.h
examples_cg_cg_LDADD = lib/librdma.la -lm

TESTS += examples/cg/test.sh
EXTRA_DIST += examples/cg/test.sh examples/cg/plate.mtx
