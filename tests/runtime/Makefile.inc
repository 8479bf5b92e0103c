tests_check_rdma_SOURCES += \
	tests/runtime/deadlocks.c \
	tests/runtime/endurance.c \
	tests/runtime/exit.c \
	tests/runtime/init.c \
	tests/runtime/lost_process.c \
	tests/runtime/progress.c \
	tests/runtime/progress_thread.c
EXTRA_DIST += \
	tests/runtime/lost_process.sh
if HAVE_CHECK
TESTS += tests/runtime/lost_process.sh
endif
