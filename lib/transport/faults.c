#include "transport/faults.h"

#define HAS(fault) (1U << (fault))

static const struct known_mpi {
    const char *version; /* how MPI_Get_library_version starts */
    unsigned faults;
    const char *window_advice;
} known_mpis[] = {
    {"Open MPI v4.", HAS(FAULT_WINDOWS_COLLIDE) | HAS(FAULT_PUT_NEEDS_ATTACH),
     ", or OMPI_MCA_osc=sm,pt2pt (which excludes MPI_THREAD_MULTIPLE)"},
    {"Open MPI v5.0", HAS(FAULT_SLOW_RMA) | HAS(FAULT_WINDOWS_RACE), ""},
    {"Open MPI v5.", HAS(FAULT_WINDOWS_RACE), ""},
    {"MPICH Version:\t4.0", HAS(FAULT_SLOW_RMA) | HAS(FAULT_FINALIZE_HANGS), ""},
    {"MPICH Version:      5.0", HAS(FAULT_SLOW_RMA), ""},
    {"", 0, ""},
};

static const struct known_mpi *identify(void)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING] = "";
    int length = 0;
    MPI_Get_library_version(version, &length);
    const struct known_mpi *mpi = known_mpis;
    while (strncmp(version, mpi->version, strlen(mpi->version)) != 0)
        mpi++;
    return mpi;
}

bool rdmai_mpi_has(enum fault fault)
{
    return identify()->faults & HAS(fault);
}

/* MPICH names UCX in its version, Open MPI in the window's name. Other MPIs are trusted. */
bool rdmai_fence_ends_early(MPI_Win window)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING] = "", name[MPI_MAX_OBJECT_NAME] = "";
    int length = 0;
    MPI_Get_library_version(version, &length);
    MPI_Win_get_name(window, name, &length);
    return (strstr(version, "ch4:") && strstr(version, "ucx")) || strncmp(name, "ucx", 3) == 0;
}

const char *rdmai_window_advice(void)
{
    return identify()->window_advice;
}
