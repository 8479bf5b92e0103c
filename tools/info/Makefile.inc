bin_PROGRAMS += tools/info/rdma-info
tools_info_rdma_info_SOURCES = \
	tools/info/facts.c \
	tools/info/facts.h \
	tools/info/main.c \
	tools/info/paths.c \
	tools/info/paths.h \
	tools/info/selftest.c \
	tools/info/selftest.h \
	tools/info/table.c \
	tools/info/table.h
tools_info_rdma_info_LDADD = lib/librdma.la

TESTS += tools/info/test.sh
EXTRA_DIST += tools/info/test.sh
