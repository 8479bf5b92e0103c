# The package finds the libraries from its own place, so this directory is not a free choice.
cmakedir = $(libdir)/cmake/rdma
cmake_DATA = cmake/rdma-config.cmake cmake/rdma-config-version.cmake cmake/rdma-mpi.cmake
