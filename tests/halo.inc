halo_models = \
	tests/grid_model.c tests/grid_model.h tests/halo_faces.c tests/halo_grids.c \
	tests/halo_indices.c tests/twin.h
halo_tests = $(halo_models) tests/halo_plans.c tests/halo_refusals.c tests/twin.c
device_halo_tests = \
	$(halo_models) tests/device/halo_errors.c tests/device/halo_order.c tests/device/halo_ring.c \
	tests/device/halo_ring.h tests/device/twin.c
