/* Helpers for tests that inject faults. */
#ifndef TESTS_FAULTS_H
#define TESTS_FAULTS_H

#include "harness.h"

/* Above the eager limit of every transport. */
#define LARGE (96 * KIB)

/* open_context with one more setting. */
void open_context_with(const char *name, const char *value);

/* Sets RDMA_TIMEOUT on the open context. A short one in the environment could make rdma_init itself
 * time out on a busy machine. */
void set_timeout(double seconds);

/* Between these calls, the library's clock advances by 0.2 s at most from one reading to the next,
 * so a process that was descheduled does not find a deadline suddenly passed. `alarm`, unless it is
 * NULL, is called once when that clock has advanced by `seconds`. For one thread only. */
void hide_stalls(double seconds, void (*alarm)(void));
void show_stalls(void);

/* A barrier that sleeps while it waits, so that processes that share a core can run. */
void meet(void);

int64_t counter(rdma_stat_t stat);

/* A failed context keeps its windows, so MPI_Finalize cannot be called. Such a job prints this and
 * ends with MPI_Abort, as a user's would. */
#define BROKEN_ENDING "every context failed as it should"
_Noreturn void end_broken_job(void);

/* The MPI functions whose calls are counted, and how often one has been called. */
extern const char *const spied_calls[];
long calls_of(const char *function);

/* Makes the nth call of `function` from now fail without being made. NULL makes none fail. */
void fail_call(const char *function, long nth);
bool call_has_failed(void);

/* For the wrappers of MPI functions: counts the call, and says whether to make it. */
bool mpi_call_goes_ahead(const char *function);

#endif
