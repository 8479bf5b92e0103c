# The programs in benchmarks/ link this library too.
noinst_LIBRARIES = tools/bench/libbench.a
tools_bench_libbench_a_SOURCES = \
	tools/bench/baselines/block_mpi.c \
	tools/bench/baselines/collectives_mpi.c \
	tools/bench/baselines/driver_copies.c \
	tools/bench/baselines/driver_copies.h \
	tools/bench/baselines/eager.h \
	tools/bench/baselines/irregular_mpi.c \
	tools/bench/baselines/lists_mpi.c \
	tools/bench/baselines/load.c \
	tools/bench/baselines/load.h \
	tools/bench/baselines/meshes_mpi.c \
	tools/bench/baselines/meshes_petsc.c \
	tools/bench/baselines/plain_dot.c \
	tools/bench/baselines/plain_dot.h \
	tools/bench/baselines/transfers_mpi.c \
	tools/bench/baselines/transposes_fftw.c \
	tools/bench/baselines/transposes_mpi.c \
	tools/bench/bench.c \
	tools/bench/bench.h \
	tools/bench/block.c \
	tools/bench/block.h \
	tools/bench/block_mpi.h \
	tools/bench/bsp.c \
	tools/bench/busy_stream.c \
	tools/bench/collectives.c \
	tools/bench/collectives.h \
	tools/bench/creation.c \
	tools/bench/devices.c \
	tools/bench/devices.h \
	tools/bench/exact.c \
	tools/bench/halos.c \
	tools/bench/irregular.c \
	tools/bench/irregular.h \
	tools/bench/lists.c \
	tools/bench/lists.h \
	tools/bench/memory.c \
	tools/bench/meshes.c \
	tools/bench/meshes.h \
	tools/bench/one_device.c \
	tools/bench/peaks.c \
	tools/bench/report.c \
	tools/bench/report.h \
	tools/bench/reverse.c \
	tools/bench/supersteps.c \
	tools/bench/threads.c \
	tools/bench/timing.c \
	tools/bench/timing.h \
	tools/bench/transfers.c \
	tools/bench/transfers.h \
	tools/bench/transposes.c \
	tools/bench/transposes.h \
	tools/bench/usage.c \
	tools/bench/usage.h \
	tools/bench/window.c \
	tools/bench/window.h
bench_libraries = tools/bench/libbench.a lib/librdma_bsp.la lib/librdma.la -lm

bin_PROGRAMS += tools/bench/rdma-bench
tools_bench_rdma_bench_SOURCES = tools/bench/main.c
tools_bench_rdma_bench_LDADD = $(bench_libraries)

TESTS += tools/bench/test.sh
EXTRA_DIST += tools/bench/expect.sh tools/bench/test.sh
