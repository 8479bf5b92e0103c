/* What the system says about the library's memory. */
#ifndef TESTS_PAGES_H
#define TESTS_PAGES_H

#include "harness.h"

/* The bytes of the library's segments that this process maps. Only `around` counts, unless NULL. */
size_t mapped_bytes(const void *around);

/* How many pages are in memory among these mapped bytes, of which one page's worth is left out. */
size_t resident_pages(char *bytes, size_t size);

/* Reports the test as skipped if /dev/shm has less than 1 GiB. */
bool skips_for_small_shm(void);

bool is_zero(const char *bytes, size_t size);

/* Unless NULL, MPI gives this as its version. */
extern const char *pretended_mpi;

#endif
