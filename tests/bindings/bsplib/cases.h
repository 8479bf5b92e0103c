/* A program has one SPMD part, so each job runs one case, which test.sh names. */
#ifndef TESTS_BSPLIB_CASES_H
#define TESTS_BSPLIB_CASES_H

#include <bsp.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition)                                                                          \
    ((condition) ? (void)0 : bsp_abort("FAILED at %s:%d: %s", __FILE__, __LINE__, #condition))

/* Each returns false if it has no case of that name. */
bool run_life(const char *name);
bool run_misuse(const char *name);

/* These run inside the SPMD part. */
void check_rules(void);
void check_model(void);

static inline int right_pid(void)
{
    return (bsp_pid() + 1) % bsp_nprocs();
}

static inline int left_pid(void)
{
    return (bsp_pid() + bsp_nprocs() - 1) % bsp_nprocs();
}

static inline bool is_last(void)
{
    return bsp_pid() == bsp_nprocs() - 1;
}

/* Returns the previous size. */
static inline int set_tag_size(int size)
{
    bsp_set_tagsize(&size);
    return size;
}

#endif
