bin_PROGRAMS += tools/bench/rdma-bench
tools_bench_rdma_bench_SOURCES = \
	tools/bench/bench.c \
	tools/bench/bench.h \
	tools/bench/block.c \
	tools/bench/block.h \
	tools/bench/contest.c \
	tools/bench/contest.h \
	tools/bench/crowd.c \
	tools/bench/devices.c \
	tools/bench/dmda.h \
	tools/bench/exchange.c \
	tools/bench/exchange.h \
	tools/bench/growth.c \
	tools/bench/halos.c \
	tools/bench/main.c \
	tools/bench/messages.c \
	tools/bench/messages.h \
	tools/bench/options.c \
	tools/bench/options.h \
	tools/bench/overlap.c \
	tools/bench/packed.c \
	tools/bench/packed.h \
	tools/bench/parameters.c \
	tools/bench/peers.c \
	tools/bench/programs.c \
	tools/bench/report.c \
	tools/bench/report.h \
	tools/bench/rma.c \
	tools/bench/stamp.h \
	tools/bench/strided.c \
	tools/bench/supersteps.c \
	tools/bench/timing.c \
	tools/bench/timing.h \
	tools/bench/twin_heat.c \
	tools/bench/twin_transpose.c \
	tools/bench/twins.h \
	tools/bench/window.c \
	tools/bench/window.h
if HAVE_SHMEM
tools_bench_rdma_bench_SOURCES += tools/bench/shmem.c
else
tools_bench_rdma_bench_SOURCES += tools/bench/shmem_absent.c
endif
if HAVE_PETSC
tools_bench_rdma_bench_SOURCES += tools/bench/dmda.c
else
tools_bench_rdma_bench_SOURCES += tools/bench/dmda_absent.c
endif
tools_bench_rdma_bench_CPPFLAGS = $(AM_CPPFLAGS) $(PETSC_CPPFLAGS)
tools_bench_rdma_bench_LDADD = lib/librdma_bsp.la lib/librdma.la $(SHMEM_LIBS) $(DLOPEN_LIBS) -lm

TESTS += tools/bench/smoke.sh
EXTRA_DIST += tools/bench/plot tools/bench/smoke.sh
