tests_check_rdma_SOURCES += \
	tests/util/address_map.c \
	tests/util/pid_lists.c \
	tests/util/pool.c \
	tests/util/settings.c \
	tests/util/sort.c \
	tests/util/tuner.c
EXTRA_DIST += \
	tests/util/fuzz_settings.c
