if HAVE_CXX
noinst_PROGRAMS += examples/cxx/ring
endif

examples_cxx_ring_SOURCES = examples/cxx/ring.cpp
examples_cxx_ring_LDADD = lib/librdma.la
