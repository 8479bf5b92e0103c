#include "mpi/quirks.h"

#include <stdlib.h>

#define HAS(quirk) (1U << (quirk))

static const struct known_mpi {
    const char *version; /* how MPI_Get_library_version starts */
    unsigned quirks;
    const char *window_advice;
} known_mpis[] = {
    {"Open MPI v4.",
     HAS(QUIRK_WINDOWS_COLLIDE) | HAS(QUIRK_PUT_NEEDS_ATTACH) | HAS(QUIRK_WINDOWS_NEED_FILE),
     ", or OMPI_MCA_osc=sm,pt2pt (which excludes MPI_THREAD_MULTIPLE)"},
    {"Open MPI v5.", HAS(QUIRK_WINDOWS_RACE) | HAS(QUIRK_WINDOWS_NEED_FILE), ""},
    {"MPICH Version:\t4.0", HAS(QUIRK_FINALIZE_HANGS) | HAS(QUIRK_EARLY_HANDSHAKE), ""},
    {"MVAPICH2", HAS(QUIRK_KEEPS_REMOVED_PAGES), ""},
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

/* The variable lists the components that Open MPI may use, or after a ^ those that it may not. */
static bool rules_out(const char *variable, const char *component)
{
    const char *list = getenv(variable);
    return list && *list && (*list == '^') == (strstr(list, component) != NULL);
}

static bool puts_without_attach(void)
{
    const char *mechanism = getenv("OMPI_MCA_btl_vader_single_copy_mechanism");
    return rules_out("OMPI_MCA_osc", "rdma") || rules_out("OMPI_MCA_btl", "vader") ||
           (mechanism && (strcmp(mechanism, "emulated") == 0 || strcmp(mechanism, "none") == 0));
}

bool rdmai_mpi_has(enum quirk quirk)
{
    if (quirk == QUIRK_PUT_NEEDS_ATTACH && puts_without_attach())
        return false;
    return identify()->quirks & HAS(quirk);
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
