tests_check_rdma_SOURCES += \
	tests/exact/cases.c \
	tests/exact/cases.h \
	tests/exact/device.c \
	tests/exact/oracle.c \
	tests/exact/sums.c

check_LIBRARIES += tests/exact/libfast_math.a
tests_exact_libfast_math_a_SOURCES = tests/exact/fast_math.c
tests_exact_libfast_math_a_AR = $(AR) cr
tests_exact_libfast_math_a_CFLAGS = $(AM_CFLAGS) -ffast-math -ffp-contract=fast
tests_check_rdma_LDADD += tests/exact/libfast_math.a
