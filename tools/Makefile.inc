EXTRA_DIST += tools/mpi-run tools/on-hosts tools/quickstart
