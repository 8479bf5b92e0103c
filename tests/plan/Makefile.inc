tests_check_rdma_SOURCES += \
	tests/plan/box_directory.c \
	tests/plan/box_overlaps.c \
	tests/plan/box_pieces.c \
	tests/plan/box_refusals.c \
	tests/plan/box_shapes.c \
	tests/plan/device_calls.c \
	tests/plan/device_errors.c \
	tests/plan/device_order.c \
	tests/plan/device_thread.c \
	tests/plan/exchanges.c \
	tests/plan/faces.c \
	tests/plan/grids.c \
	tests/plan/grids_in_reverse.c \
	tests/plan/huge_face.c \
	tests/plan/index_setup.c \
	tests/plan/indices.c \
	tests/plan/likes.c \
	tests/plan/lists.c \
	tests/plan/overlap.c \
	tests/plan/patterns.c \
	tests/plan/pipelines.c \
	tests/plan/refusals.c
