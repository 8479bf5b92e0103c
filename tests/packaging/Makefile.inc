TESTS += \
	tests/packaging/abi.sh \
	tests/packaging/layers.sh \
	tests/packaging/install.sh \
	tests/packaging/other-mpi.sh \
	tests/packaging/wrappers.sh \
	tests/packaging/docs.sh
EXTRA_DIST += \
	tests/packaging/abi-fortran.awk \
	tests/packaging/abi.awk \
	tests/packaging/abi.sh \
	tests/packaging/layers.sh \
	tests/packaging/abi.txt \
	tests/packaging/common.sh \
	tests/packaging/docs.awk \
	tests/packaging/docs.sh \
	tests/packaging/install.sh \
	tests/packaging/installcheck.sh \
	tests/packaging/installed.py \
	tests/packaging/other-mpi.sh \
	tests/packaging/wrappers.sh \
	tests/packaging/project/CMakeLists.txt \
	tests/packaging/project/bsp-ring.c \
	tests/packaging/project/own-mpi.c \
	tests/packaging/project/plugin.cpp \
	tests/packaging/rdmacm-names.txt \
	tests/packaging/users.sh

installcheck-local:
	@$(AM_TESTS_ENVIRONMENT) DESTDIR='$(DESTDIR)' bash $(top_srcdir)/tests/packaging/installcheck.sh

.PHONY: update-abi
update-abi: $(lib_LTLIBRARIES)
	@$(AM_TESTS_ENVIRONMENT) BREAK='$(BREAK)' bash $(top_srcdir)/tests/packaging/abi.sh update
