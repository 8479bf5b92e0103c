# The C++ headers stand on this one, which is for all bindings.
include_HEADERS += include/rdma_binding.h

# The headers are installed even where there is no C++ compiler.
include_HEADERS += include/rdma.hpp
cxxpartsdir = $(includedir)/rdma_cxx
cxxparts_HEADERS = \
	include/rdma_cxx/cells.hpp \
	include/rdma_cxx/context.hpp \
	include/rdma_cxx/exact.hpp \
	include/rdma_cxx/halo.hpp \
	include/rdma_cxx/owner.hpp \
	include/rdma_cxx/queue.hpp \
	include/rdma_cxx/transfer.hpp \
	include/rdma_cxx/view.hpp

AM_CXXFLAGS = -std=c++17 $(WARN_CXXFLAGS) $(SANITIZER_CFLAGS)
