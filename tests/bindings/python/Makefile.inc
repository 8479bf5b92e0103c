TESTS += tests/bindings/python/test.sh
EXTRA_DIST += tests/bindings/python

# A script finds PYTHON empty if the package was not built. NumPy would start a thread for each core.
if HAVE_PYTHON
tested_python = $(abs_top_builddir)/python/run
endif
AM_TESTS_ENVIRONMENT += export PYTHON='$(tested_python)' OPENBLAS_NUM_THREADS=1;
