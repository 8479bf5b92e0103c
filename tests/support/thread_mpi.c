#undef mmap
#undef munmap
#include "thread_mpi.h"

#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define FILES_MAX 64
#define VALUES_MAX 64

static _Thread_local struct team *team;
static _Thread_local int own_rank;

/* Each file that some member has mapped. The sanitizer knows memory by its address, so all get the
 * same one. */
static struct memory_mapping {
    ino_t inode;
    void *base;
    int users;
} mappings[FILES_MAX];
static pthread_mutex_t mappings_lock = PTHREAD_MUTEX_INITIALIZER;

void *team_mmap(void *address, size_t size, int access, int flags, int file, off_t offset)
{
    struct stat facts;
    if (!(flags & MAP_SHARED) || fstat(file, &facts))
        return mmap(address, size, access, flags, file, offset);
    pthread_mutex_lock(&mappings_lock);
    struct memory_mapping *chosen = NULL;
    for (struct memory_mapping *mapping = mappings; mapping < mappings + FILES_MAX; mapping++) {
        if (mapping->users ? mapping->inode == facts.st_ino : !chosen)
            chosen = mapping;
    }
    if (!chosen)
        abort();
    if (chosen->users++ == 0)
        *chosen = (struct memory_mapping){facts.st_ino,
                                          mmap(address, size, access, flags, file, offset), 1};
    void *base = chosen->base;
    pthread_mutex_unlock(&mappings_lock);
    return base;
}

int team_munmap(void *address, size_t size)
{
    bool last = true;
    pthread_mutex_lock(&mappings_lock);
    for (struct memory_mapping *mapping = mappings; mapping < mappings + FILES_MAX; mapping++) {
        if (mapping->users && mapping->base == address)
            last = --mapping->users == 0;
    }
    pthread_mutex_unlock(&mappings_lock);
    return last ? munmap(address, size) : 0;
}

void team_open(struct team *opened, int size)
{
    opened->size = size;
    pthread_barrier_init(&opened->barrier, NULL, (unsigned)size);
}

void team_join(struct team *joined, int rank)
{
    team = joined;
    own_rank = rank;
}

static int synchronise(void)
{
    pthread_barrier_wait(&team->barrier);
    return MPI_SUCCESS;
}

/* Fills `all` with every member's `size` bytes. The caller's may be in place. */
static int gather(const void *own, void *all, size_t size)
{
    team->offers[own_rank] = own;
    synchronise();
    for (int rank = 0; rank < team->size; rank++) {
        char *to = (char *)all + (size_t)rank * size;
        if (to != team->offers[rank])
            memcpy(to, team->offers[rank], size);
    }
    return synchronise();
}

static int64_t combine(MPI_Op op, int64_t a, int64_t b)
{
    if (op == MPI_SUM)
        return a + b;
    if (op == MPI_BOR)
        return a | b;
    return (op == MPI_MIN) == (a < b) ? a : b;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,readability-non-const-parameter):
 * MPI fixes the signatures, and the MPIs' names differ. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

int MPI_Ibarrier(MPI_Comm comm, MPI_Request *request)
{
    return synchronise();
}

int MPI_Iallgather(const void *own, int own_count, MPI_Datatype own_type, void *all, int count,
                   MPI_Datatype type, MPI_Comm comm, MPI_Request *request)
{
    return gather((char *)all + (size_t)own_rank * (size_t)count, all, (size_t)count);
}

int MPI_Iallreduce(const void *own, void *all, int count, MPI_Datatype type, MPI_Op op,
                   MPI_Comm comm, MPI_Request *request)
{
    int64_t values[TEAM_MAX * VALUES_MAX] = {0};
    int64_t *results = all;
    gather(all, values, (size_t)count * sizeof *values);
    for (int i = 0; i < count; i++) {
        results[i] = values[i];
        for (int rank = 1; rank < team->size; rank++)
            results[i] = combine(op, results[i], values[rank * count + i]);
    }
    return MPI_SUCCESS;
}

#define ANSWER(function, parameters, statement)                                                    \
    int function parameters                                                                        \
    {                                                                                              \
        statement;                                                                                 \
        return MPI_SUCCESS;                                                                        \
    }

/* clang-format off */
ANSWER(MPI_Initialized, (int *flag), *flag = 1)
ANSWER(MPI_Finalized, (int *flag), *flag = 0)
ANSWER(MPI_Finalize, (void), )
ANSWER(MPI_Test, (MPI_Request *request, int *done, MPI_Status *status), *done = 1)
ANSWER(MPI_Irecv,
       (void *to, int count, MPI_Datatype type, int pid, int tag, MPI_Comm comm, MPI_Request *request), )
ANSWER(MPI_Cancel, (MPI_Request *request), )
ANSWER(MPI_Wait, (MPI_Request *request, MPI_Status *status), )
ANSWER(MPI_Iprobe, (int pid, int tag, MPI_Comm comm, int *found, MPI_Status *status), *found = 0)
ANSWER(MPI_Comm_test_inter, (MPI_Comm comm, int *inter), *inter = 0)
ANSWER(MPI_Comm_rank, (MPI_Comm comm, int *rank), *rank = own_rank)
ANSWER(MPI_Comm_size, (MPI_Comm comm, int *size), *size = team ? team->size : 1)
ANSWER(MPI_Comm_dup_with_info, (MPI_Comm comm, MPI_Info info, MPI_Comm *copy), *copy = comm)
ANSWER(MPI_Comm_split_type, (MPI_Comm comm, int type, int key, MPI_Info info, MPI_Comm *part),
       *part = comm)
ANSWER(MPI_Comm_compare, (MPI_Comm comm, MPI_Comm other, int *likeness), *likeness = MPI_UNEQUAL)
ANSWER(MPI_Comm_free, (MPI_Comm *comm), *comm = MPI_COMM_NULL)
ANSWER(MPI_Comm_get_attr, (MPI_Comm comm, int key, void *value, int *found), *found = 0)
ANSWER(MPI_Comm_set_errhandler, (MPI_Comm comm, MPI_Errhandler handler), )
ANSWER(MPI_Comm_create_keyval,
       (MPI_Comm_copy_attr_function *copy, MPI_Comm_delete_attr_function *drop, int *key,
        void *data), )
ANSWER(MPI_Comm_free_keyval, (int *key), )
ANSWER(MPI_Comm_set_attr, (MPI_Comm comm, int key, void *value), )
ANSWER(MPI_Comm_delete_attr, (MPI_Comm comm, int key), )
ANSWER(MPI_Info_create, (MPI_Info *info), *info = MPI_INFO_NULL)
ANSWER(MPI_Info_set, (MPI_Info info, const char *key, const char *value), )
ANSWER(MPI_Info_free, (MPI_Info *info), )
/* clang-format on */
/* NOLINTEND(readability-inconsistent-declaration-parameter-name,readability-non-const-parameter) */
