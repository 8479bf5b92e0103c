# The package is staged in python/, beside a script that runs Python with it. pip installs it.
if HAVE_PYTHON
noinst_LTLIBRARIES += bindings/python/_core.la
python_staged = python-package
endif
all-local: $(python_staged)
EXTRA_DIST += .gitignore pyproject.toml bindings/python/core.map bindings/python/hatch_build.py \
	bindings/python/rdma4py

bindings_python__core_la_SOURCES = \
	bindings/python/src/arguments.c \
	bindings/python/src/atomics.c \
	bindings/python/src/binding.h \
	bindings/python/src/collectives.c \
	bindings/python/src/context.c \
	bindings/python/src/context.h \
	bindings/python/src/errors.c \
	bindings/python/src/exact.c \
	bindings/python/src/exit.c \
	bindings/python/src/fence.c \
	bindings/python/src/indexed.c \
	bindings/python/src/kept.h \
	bindings/python/src/lifetime.c \
	bindings/python/src/messages.c \
	bindings/python/src/module.c \
	bindings/python/src/operand.c \
	bindings/python/src/operand.h \
	bindings/python/src/regions.c \
	bindings/python/src/remote.h \
	bindings/python/src/transfers.c \
	bindings/python/src/wait.c \
	bindings/python/src/device/array.c \
	bindings/python/src/device/array.h \
	bindings/python/src/device/dlpack.c \
	bindings/python/src/device/stream.c \
	bindings/python/src/device/stream.h \
	bindings/python/src/plan/arrays.c \
	bindings/python/src/plan/arrays.h \
	bindings/python/src/plan/create.c \
	bindings/python/src/plan/faces.c \
	bindings/python/src/plan/line.c \
	bindings/python/src/plan/plan.c \
	bindings/python/src/plan/plan.h

# NumPy comes first, as Debian links its own NumPy's headers into Python's folder.
bindings_python__core_la_CPPFLAGS = $(AM_CPPFLAGS) \
	-isystem '$(NUMPY_INCLUDE)' -isystem '$(PYTHON_INCLUDE)'
bindings_python__core_la_CFLAGS = $(AM_CFLAGS) $(LIB_CFLAGS)
bindings_python__core_la_LIBADD = lib/libinternal.la
# Without an -rpath, libtool would make an archive.
bindings_python__core_la_LDFLAGS = -module -shared -avoid-version -shrext .abi3.so -rpath /nowhere \
	$(PYTHON_LDFLAGS) $(LIB_LDFLAGS)
bindings_python__core_la_LIBTOOLFLAGS = --tag=disable-static
EXTRA_bindings_python__core_la_DEPENDENCIES = bindings/python/core.map
if HAVE_VERSION_SCRIPT
bindings_python__core_la_LDFLAGS += -Wl,--version-script=$(top_srcdir)/bindings/python/core.map
endif

.PHONY: python-package clean-python
python-package: bindings/python/_core.la
	@rm -rf python/rdma4py && $(MKDIR_P) python/rdma4py
	@for file in '$(abs_top_srcdir)'/bindings/python/rdma4py/*; do \
		case $$file in *.so | */__pycache__) ;; *) ln -s "$$file" python/rdma4py || exit ;; esac; done
	@ln -s ../../bindings/python/.libs/_core.abi3.so python/rdma4py

clean-local: clean-python
clean-python:
	rm -rf python/bytecode python/rdma4py

# Whole folders are distributed, in which Python, "pip install -e" and tests may have left files.
dist-hook:
	chmod -R u+w '$(distdir)'
	find '$(distdir)' \( -name __pycache__ -o -name '*.abi3.so' \) -prune -exec rm -rf {} +
	rm -f '$(distdir)'/tests/bindings/python/*.log '$(distdir)'/tests/bindings/python/*.trs
