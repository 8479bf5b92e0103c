/** @file
 *  The C++17 interface: <rdma.h> and <rdma_halo.h> with types, owners and exceptions.
 *
 *  Each call means what the C call of the same name means. Data is a trivially copyable object, or
 *  a contiguous range of them; counts, offsets and strides are in elements. Errors are thrown as
 *  rdma::error, and not printed.
 */
#ifndef LIBRDMA_RDMA_HPP
#define LIBRDMA_RDMA_HPP

#if __cplusplus < 201703L
#error "<rdma.hpp> needs C++17 or later"
#endif

/* MPI's own C++ classes, which MPI-3 removed, give warnings and need a library. A program that
 * wants them includes <mpi.h> first. */
#ifndef OMPI_SKIP_MPICXX
#define OMPI_SKIP_MPICXX 1
#endif
#ifndef MPICH_SKIP_MPICXX
#define MPICH_SKIP_MPICXX 1
#endif

#include "rdma_cxx/cells.hpp"
#include "rdma_cxx/context.hpp"
#include "rdma_cxx/halo.hpp"

#endif
