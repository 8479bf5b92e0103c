tests_check_rdma_SOURCES += \
	tests/memory/region_table.c
