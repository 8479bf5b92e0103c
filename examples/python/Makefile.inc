TESTS += examples/python/test.sh
EXTRA_DIST += examples/python/heat.py examples/python/pagerank.py examples/python/test.sh
