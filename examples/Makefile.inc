noinst_PROGRAMS += examples/agglomerate examples/bsp-sieve examples/cubed-sphere examples/heat \
	examples/inner-product examples/particles examples/pencils \
	examples/replica-exchange examples/ring examples/sample-sort examples/transpose

examples_agglomerate_SOURCES = examples/agglomerate.c
examples_agglomerate_LDADD = lib/librdma.la
examples_bsp_sieve_SOURCES = examples/bsp-sieve.c
examples_bsp_sieve_LDADD = lib/librdma_bsp.la
examples_cubed_sphere_SOURCES = examples/cubed-sphere.c
examples_cubed_sphere_LDADD = lib/librdma.la
examples_heat_SOURCES = examples/heat.c
examples_heat_LDADD = lib/librdma.la -lm
examples_inner_product_SOURCES = examples/inner-product.c
examples_inner_product_LDADD = lib/librdma.la
examples_particles_SOURCES = examples/particles.c
examples_particles_LDADD = lib/librdma.la -lm
examples_pencils_SOURCES = examples/pencils.c
examples_pencils_LDADD = lib/librdma.la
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
