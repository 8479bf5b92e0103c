#include "facts.h"

#include "table.h"

#include <rdma_device.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>

struct fact {
    char group[64];
    char name[64];
    char value[TEXT_MAX];
};

struct facts {
    struct fact *items;
    int count;
};

static void keep_fact(const char *group, const char *name, const char *value, void *data)
{
    struct facts *facts = data;
    facts->items = reallocate(facts->items, ((size_t)facts->count + 1) * sizeof *facts->items);
    struct fact *fact = memset(&facts->items[facts->count++], 0, sizeof *fact);
    snprintf(fact->group, sizeof fact->group, "%s", group);
    snprintf(fact->name, sizeof fact->name, "%s", name);
    snprintf(fact->value, sizeof fact->value, "%s", value);
}

static const char *find_value(const struct facts *facts, const struct fact *wanted)
{
    for (int i = 0; i < facts->count; i++) {
        const struct fact *fact = &facts->items[i];
        if (strcmp(fact->group, wanted->group) == 0 && strcmp(fact->name, wanted->name) == 0)
            return fact->value;
    }
    return "";
}

/* Pid 0 names the rows, because a node that loads another librdma may have other facts. */
rdma_status_t print_library(rdma_t *ctx, const char *group)
{
    struct facts facts = {0};
    const rdma_status_t status = rdma_describe(ctx, keep_fact, &facts);
    int rows = facts.count;
    MPI_Bcast(&rows, 1, MPI_INT, 0, MPI_COMM_WORLD);
    struct fact previous = {0};
    for (int i = 0; i < rows; i++) {
        struct fact row = i < facts.count ? facts.items[i] : previous;
        MPI_Bcast(&row, sizeof row, MPI_BYTE, 0, MPI_COMM_WORLD);
        if (group && strcmp(row.group, group) != 0)
            continue;
        if (strcmp(row.group, previous.group) != 0)
            print_heading(row.group);
        print_row(row.name, "%s", find_value(&facts, &row));
        previous = row;
    }
    free(facts.items);
    return status;
}

/* The launcher of another MPI starts processes that each believe they are alone. */
static bool is_launched_wrongly(int nprocs)
{
    static const char *const sizes[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"};
    for (size_t i = 0; nprocs == 1 && i < sizeof sizes / sizeof *sizes; i++) {
        const char *size = getenv(sizes[i]);
        if (size && strtol(size, NULL, 10) > 1)
            return true;
    }
    return false;
}

void print_nodes(void)
{
    MPI_Comm node;
    int nprocs = 0;
    int rank = 0;
    int size = 0;
    MPI_Comm_size(MPI_COMM_WORLD, &nprocs);
    print_heading("Nodes");
    print_row("processes", "%d%s", nprocs,
              is_launched_wrongly(nprocs)
                  ? ", but the launcher started more: it belongs to another MPI"
                  : "");

    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &rank);
    MPI_Comm_size(node, &size);
    int nodes = rank == 0;
    MPI_Allreduce(MPI_IN_PLACE, &nodes, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    /* The processes of a node take one figure, so that they share a line. */
    struct statvfs shm;
    unsigned long long shm_free = 0;
    if (statvfs("/dev/shm", &shm) == 0 && !(shm.f_flag & ST_RDONLY))
        shm_free = (unsigned long long)shm.f_bavail * shm.f_frsize;
    MPI_Bcast(&shm_free, 1, MPI_UNSIGNED_LONG_LONG, 0, node);
    MPI_Comm_free(&node);

    struct utsname system;
    uname(&system);
    print_row("count", "%d", nodes);
    print_row("system", "%s %s %s", system.sysname, system.release, system.machine);
    print_row("hosts", "%s: %d process%s, %llu MiB free in /dev/shm", system.nodename, size,
              size == 1 ? "" : "es", shm_free >> 20);
}

bool print_devices(void)
{
    static const char *const backends[] = {[RDMA_BACKEND_NONE] = "none",
                                           [RDMA_BACKEND_CUDA] = "CUDA",
                                           [RDMA_BACKEND_HIP] = "HIP",
                                           [RDMA_BACKEND_OPENCL] = "OpenCL"};
    char name[TEXT_MAX] = "";
    int count = 0;
    rdma_status_t status = rdma_device_count(&count);
    int everywhere = !status && count > 0;
    MPI_Allreduce(MPI_IN_PLACE, &everywhere, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    print_heading("Devices");
    if (status)
        print_row("count", "unknown: %s", rdma_last_error(NULL));
    else
        print_row("count", "%d", count);
    if (!everywhere)
        return false;

    status = rdma_device_init(MPI_COMM_WORLD);
    if (!status)
        status = rdma_device_name(rdma_device_index(), name, sizeof name);
    if (status)
        print_row("in use", "none: %s", rdma_last_error(NULL));
    else
        print_row("in use", "%s device %d: %s", backends[rdma_device_backend()],
                  rdma_device_index(), name);
    everywhere = !status;
    MPI_Allreduce(MPI_IN_PLACE, &everywhere, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    return everywhere;
}
