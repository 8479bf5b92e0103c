# The developers' benchmarks. "make bench" and "make check" build them, and nothing installs them.
# With -no-install, each is a real program, so LD_LIBRARY_PATH can give it another librdma.
# With lazy binding, that librdma may lack the functions of the tables that are not run.
bench_programs = benchmarks/bench
benchmarks_bench_SOURCES = \
	benchmarks/bare.c \
	benchmarks/crowd.c \
	benchmarks/growth.c \
	benchmarks/main.c \
	benchmarks/operations.c \
	benchmarks/overlap.c \
	benchmarks/overlap.h \
	benchmarks/overlap_faces.c \
	benchmarks/overlap_mpi.c \
	benchmarks/peers.c \
	benchmarks/plans.c \
	benchmarks/programs.c \
	benchmarks/programs.h \
	benchmarks/programs_heat.c \
	benchmarks/programs_transpose.c \
	benchmarks/rma.c \
	benchmarks/strided.c \
	benchmarks/tables.h \
	benchmarks/turns.c \
	benchmarks/turns.h
benchmarks_bench_CPPFLAGS = $(AM_CPPFLAGS) -I$(top_srcdir)/tools
benchmarks_bench_LDFLAGS = -no-install -Wl,-z,lazy
benchmarks_bench_LDADD = $(bench_libraries)

if HAVE_SHMEM
bench_programs += benchmarks/shmem
endif
benchmarks_shmem_CPPFLAGS = $(benchmarks_bench_CPPFLAGS)
benchmarks_shmem_LDFLAGS = -no-install
benchmarks_shmem_LDADD = $(bench_libraries) $(SHMEM_LIBS)

if HAVE_PETSC
bench_programs += benchmarks/petsc
endif
benchmarks_petsc_CPPFLAGS = $(benchmarks_bench_CPPFLAGS) $(PETSC_CPPFLAGS)
benchmarks_petsc_LDFLAGS = -no-install
benchmarks_petsc_LDADD = $(bench_libraries) $(PETSC_LIBS)

.PHONY: bench
bench: $(bench_programs) $(python_staged)

check_PROGRAMS += $(bench_programs)
TESTS += benchmarks/test.sh benchmarks/python/test.sh
EXTRA_DIST += benchmarks/README.md benchmarks/compare benchmarks/plot benchmarks/python \
	benchmarks/test.sh
