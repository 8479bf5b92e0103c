noinst_PROGRAMS += examples/bsp-sieve examples/heat examples/inner-product \
	examples/replica-exchange examples/ring examples/sample-sort examples/transpose

examples_bsp_sieve_SOURCES = examples/bsp-sieve.c
examples_bsp_sieve_LDADD = lib/librdma_bsp.la
examples_heat_SOURCES = examples/heat.c
examples_heat_LDADD = lib/librdma.la -lm
examples_inner_product_SOURCES = examples/inner-product.c
examples_inner_product_LDADD = lib/librdma.la
examples_replica_exchange_SOURCES = examples/replica-exchange.c
examples_replica_exchange_LDADD = lib/librdma.la -lm
examples_ring_SOURCES = examples/ring.c
examples_ring_LDADD = lib/librdma.la
examples_sample_sort_SOURCES = examples/sample-sort.c
examples_sample_sort_LDADD = lib/librdma.la
examples_transpose_SOURCES = examples/transpose.c
examples_transpose_LDADD = lib/librdma.la

TESTS += examples/test.sh
EXTRA_DIST += examples/test.sh
CLEANFILES += heat.bmp
