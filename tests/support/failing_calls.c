/* Counts MPI calls and makes them fail, through the profiling interface. */
#include "faults.h"

const char *const spied_calls[] = {"MPI_Comm_dup_with_info",
                                   "MPI_Comm_split_type",
                                   "MPI_Comm_free",
                                   "MPI_Comm_create_keyval",
                                   "MPI_Comm_free_keyval",
                                   "MPI_Ibarrier",
                                   "MPI_Iallreduce",
                                   "MPI_Iallgather",
                                   "MPI_Isend",
                                   "MPI_Issend",
                                   "MPI_Irecv",
                                   "MPI_Test",
                                   "MPI_Sendrecv",
                                   "MPI_Type_commit",
                                   "MPI_Type_free",
                                   "MPI_Op_create",
                                   "MPI_Op_free",
                                   "MPI_Win_create",
                                   "MPI_Win_free",
                                   "MPI_Win_fence",
                                   "MPI_Win_lock_all",
                                   "MPI_Win_unlock_all",
                                   "MPI_Win_flush",
                                   "MPI_Put",
                                   "MPI_Get",
                                   NULL};

static long counts[COUNT_OF(spied_calls)];
static size_t doomed;
static long doomed_count;

static size_t index_of(const char *function)
{
    size_t index = 0;
    while (spied_calls[index] && strcmp(spied_calls[index], function) != 0)
        index++;
    return index;
}

long calls_of(const char *function)
{
    EXPECT(spied_calls[index_of(function)], "nobody counts %s", function);
    return counts[index_of(function)];
}

bool mpi_call_goes_ahead(const char *function)
{
    const size_t index = index_of(function);
    return (++counts[index] != doomed_count || index != doomed) && may_call_mpi(function);
}

void fail_call(const char *function, long nth)
{
    doomed = function ? index_of(function) : 0;
    doomed_count = function ? calls_of(function) + nth : 0;
}

bool call_has_failed(void)
{
    return doomed_count > 0 && counts[doomed] >= doomed_count;
}

#define SPY(function, parameters, ...)                                                             \
    int function parameters                                                                        \
    {                                                                                              \
        return mpi_call_goes_ahead(#function) ? P##function(__VA_ARGS__) : MPI_ERR_OTHER;          \
    }

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the MPIs' names differ. */
/* clang-format off */
SPY(MPI_Comm_dup_with_info, (MPI_Comm comm, MPI_Info info, MPI_Comm *copy), comm, info, copy)
SPY(MPI_Comm_split_type, (MPI_Comm comm, int type, int key, MPI_Info info, MPI_Comm *part),
    comm, type, key, info, part)
SPY(MPI_Comm_free, (MPI_Comm *comm), comm)
SPY(MPI_Comm_create_keyval,
    (MPI_Comm_copy_attr_function *copy, MPI_Comm_delete_attr_function *drop, int *key, void *data),
    copy, drop, key, data)
SPY(MPI_Comm_free_keyval, (int *key), key)
SPY(MPI_Test, (MPI_Request *request, int *done, MPI_Status *status), request, done, status)
SPY(MPI_Sendrecv,
    (const void *from, int sent, MPI_Datatype from_type, int next, int next_tag, void *to,
     int count, MPI_Datatype type, int prev, int prev_tag, MPI_Comm comm, MPI_Status *status),
    from, sent, from_type, next, next_tag, to, count, type, prev, prev_tag, comm, status)
SPY(MPI_Type_commit, (MPI_Datatype *type), type)
SPY(MPI_Type_free, (MPI_Datatype *type), type)
SPY(MPI_Op_create, (MPI_User_function *merge, int commutes, MPI_Op *op), merge, commutes, op)
SPY(MPI_Op_free, (MPI_Op *op), op)
SPY(MPI_Win_free, (MPI_Win *window), window)
SPY(MPI_Win_lock_all, (int assertion, MPI_Win window), assertion, window)
SPY(MPI_Win_unlock_all, (MPI_Win window), window)
SPY(MPI_Win_flush, (int pid, MPI_Win window), pid, window)
/* clang-format on */
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
