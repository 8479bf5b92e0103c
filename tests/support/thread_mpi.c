#undef mmap
#undef munmap
#include "thread_mpi.h"

#include "transport/network.h"

#include <mpi.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define FILES_MAX 64
#define VALUES_MAX 64
#define REQUESTS_MAX 32

/* Stands for the communicator of the node, in a team that has several. */
#define NODE_COMM MPI_COMM_SELF

static _Thread_local struct team *team;
static _Thread_local int own_rank;

/* Each file that some member has mapped. The sanitizer knows memory by its address, so all get the
 * same one. */
static struct mapped_file {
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
    struct mapped_file *chosen = NULL;
    for (struct mapped_file *mapping = mappings; mapping < mappings + FILES_MAX; mapping++) {
        if (mapping->users ? mapping->inode == facts.st_ino : !chosen)
            chosen = mapping;
    }
    if (!chosen)
        abort();
    if (chosen->users++ == 0)
        *chosen =
            (struct mapped_file){facts.st_ino, mmap(address, size, access, flags, file, offset), 1};
    void *base = chosen->base;
    pthread_mutex_unlock(&mappings_lock);
    return base;
}

int team_munmap(void *address, size_t size)
{
    bool last = true;
    pthread_mutex_lock(&mappings_lock);
    for (struct mapped_file *mapping = mappings; mapping < mappings + FILES_MAX; mapping++) {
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
    for (int rank = 0; rank < size; rank++)
        pthread_mutex_init(&opened->mail[rank].lock, NULL);
}

void team_spread(struct team *spread, struct team *nodes, int count)
{
    spread->nodes = nodes;
    spread->nnodes = count;
    for (int node = 0; node < count; node++)
        team_open(&nodes[node], (spread->size - node + count - 1) / count);
}

void team_join(struct team *joined, int rank)
{
    team = joined;
    own_rank = rank;
}

static bool is_node(MPI_Comm comm)
{
    return team && team->nodes && comm == NODE_COMM;
}

static struct team *team_of(MPI_Comm comm)
{
    return is_node(comm) ? &team->nodes[own_rank % team->nnodes] : team;
}

static int rank_in(MPI_Comm comm)
{
    return is_node(comm) ? own_rank / team->nnodes : own_rank;
}

static int synchronise(MPI_Comm comm, MPI_Request *request)
{
    pthread_barrier_wait(&team_of(comm)->barrier);
    *request = MPI_REQUEST_NULL;
    return MPI_SUCCESS;
}

/* Fills `all` with every member's `size` bytes. The caller's may be in place. */
static int gather(const void *own, void *all, size_t size, MPI_Comm comm, MPI_Request *request)
{
    struct team *members = team_of(comm);
    members->offers[rank_in(comm)] = own;
    synchronise(comm, request);
    for (int rank = 0; rank < members->size; rank++) {
        char *to = (char *)all + (size_t)rank * size;
        if (to != members->offers[rank])
            memcpy(to, members->offers[rank], size);
    }
    return synchronise(comm, request);
}

/* A send or a receive. Every send is synchronous: the receiver copies from the sender's buffer. */
struct letter {
    bool used, sends;
    atomic_bool delivered;
    int source, tag, size;
    void *bytes;
    struct letter *next;
};

/* A request holds a number that is 1 more than its index here. */
static _Thread_local struct letter letters[REQUESTS_MAX];
static _Thread_local int last_size;

static struct letter *start_letter(MPI_Request *request)
{
    int number = 1;
    while (letters[number - 1].used) {
        if (++number > REQUESTS_MAX)
            abort();
    }
    *request = (MPI_Request)0;
    memcpy(request, &number, sizeof number);
    return &letters[number - 1];
}

static int send_letter(const void *bytes, int size, int rank, int tag, MPI_Request *request)
{
    struct letter *letter = start_letter(request);
    *letter = (struct letter){true, true, false, own_rank, tag, size, (void *)bytes, NULL};
    struct mail *mail = &team->mail[rank];
    pthread_mutex_lock(&mail->lock);
    struct letter **end = &mail->first;
    while (*end)
        end = &(*end)->next;
    *end = letter;
    return pthread_mutex_unlock(&mail->lock);
}

/* Finds the caller's oldest message that matches, and may take it off the list. */
static struct letter *find_letter(int source, int tag, bool takes)
{
    struct mail *mail = &team->mail[own_rank];
    pthread_mutex_lock(&mail->lock);
    struct letter **link = &mail->first;
    while (*link &&
           ((*link)->tag != tag || (source != MPI_ANY_SOURCE && (*link)->source != source)))
        link = &(*link)->next;
    struct letter *found = *link;
    if (found && takes)
        *link = found->next;
    pthread_mutex_unlock(&mail->lock);
    return found;
}

static void try_to_receive(struct letter *letter)
{
    const bool awaits = letter->used && !letter->sends && !atomic_load(&letter->delivered);
    struct letter *sent = awaits ? find_letter(letter->source, letter->tag, true) : NULL;
    if (sent) {
        if (sent->size > letter->size)
            abort();
        memcpy(letter->bytes, sent->bytes, (size_t)sent->size);
        letter->size = sent->size;
        atomic_store(&letter->delivered, true);
        atomic_store(&sent->delivered, true);
    }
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
    return synchronise(comm, request);
}

int MPI_Iallgather(const void *own, int own_count, MPI_Datatype own_type, void *all, int count,
                   MPI_Datatype type, MPI_Comm comm, MPI_Request *request)
{
    return gather((char *)all + (size_t)rank_in(comm) * (size_t)count, all, (size_t)count, comm,
                  request);
}

int MPI_Iallreduce(const void *own, void *all, int count, MPI_Datatype type, MPI_Op op,
                   MPI_Comm comm, MPI_Request *request)
{
    int64_t values[TEAM_MAX * VALUES_MAX] = {0};
    int64_t *results = all;
    gather(all, values, (size_t)count * sizeof *values, comm, request);
    for (int i = 0; i < count; i++) {
        results[i] = values[i];
        for (int rank = 1; rank < team_of(comm)->size; rank++)
            results[i] = combine(op, results[i], values[rank * count + i]);
    }
    return MPI_SUCCESS;
}

int MPI_Isend(const void *bytes, int count, MPI_Datatype type, int pid, int tag, MPI_Comm comm,
              MPI_Request *request)
{
    return send_letter(bytes, count, pid, tag, request);
}

int MPI_Issend(const void *bytes, int count, MPI_Datatype type, int pid, int tag, MPI_Comm comm,
               MPI_Request *request)
{
    *request = MPI_REQUEST_NULL;
    if (tag == TAG_PROBE) /* a busy machine can make a wait long enough to look for a deadlock */
        return MPI_SUCCESS;
    return send_letter(bytes, count, pid, tag, request);
}

/* A process receives from itself only to drive MPI's progress. */
int MPI_Irecv(void *bytes, int count, MPI_Datatype type, int pid, int tag, MPI_Comm comm,
              MPI_Request *request)
{
    *request = MPI_REQUEST_NULL;
    if (pid == own_rank)
        return MPI_SUCCESS;
    struct letter *letter = start_letter(request);
    *letter = (struct letter){true, false, false, pid, tag, count, bytes, NULL};
    try_to_receive(letter);
    return MPI_SUCCESS;
}

int MPI_Test(MPI_Request *request, int *done, MPI_Status *status)
{
    int number = 0;
    *done = 1;
    if (*request == MPI_REQUEST_NULL)
        return MPI_SUCCESS;
    memcpy(&number, request, sizeof number);
    struct letter *letter = &letters[number - 1];
    for (int i = 0; i < REQUESTS_MAX; i++)
        try_to_receive(&letters[i]);
    *done = atomic_load(&letter->delivered);
    letter->used = !*done;
    last_size = letter->size;
    *request = *done ? MPI_REQUEST_NULL : *request;
    return MPI_SUCCESS;
}

int MPI_Iprobe(int pid, int tag, MPI_Comm comm, int *found, MPI_Status *status)
{
    const struct letter *letter = team && team->nodes ? find_letter(pid, tag, false) : NULL;
    *found = letter != NULL;
    if (letter) {
        status->MPI_SOURCE = letter->source;
        last_size = letter->size;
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
ANSWER(MPI_Query_thread, (int *level), *level = MPI_THREAD_MULTIPLE)
ANSWER(MPI_Finalize, (void), )
ANSWER(MPI_Get_count, (const MPI_Status *status, MPI_Datatype type, int *count), *count = last_size)
ANSWER(MPI_Type_contiguous, (int count, MPI_Datatype type, MPI_Datatype *made), )
ANSWER(MPI_Type_commit, (MPI_Datatype *type), )
ANSWER(MPI_Type_free, (MPI_Datatype *type), )
ANSWER(MPI_Op_create, (MPI_User_function *function, int commutes, MPI_Op *op), )
ANSWER(MPI_Op_free, (MPI_Op *op), )
ANSWER(MPI_Cancel, (MPI_Request *request), )
ANSWER(MPI_Wait, (MPI_Request *request, MPI_Status *status), )
ANSWER(MPI_Comm_test_inter, (MPI_Comm comm, int *inter), *inter = 0)
ANSWER(MPI_Comm_rank, (MPI_Comm comm, int *rank), *rank = rank_in(comm))
ANSWER(MPI_Comm_size, (MPI_Comm comm, int *size), *size = team ? team_of(comm)->size : 1)
ANSWER(MPI_Comm_dup_with_info, (MPI_Comm comm, MPI_Info info, MPI_Comm *copy), *copy = comm)
ANSWER(MPI_Comm_split_type, (MPI_Comm comm, int type, int key, MPI_Info info, MPI_Comm *part),
       *part = team && team->nodes ? NODE_COMM : comm)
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
