#include "load.h"

#include "../report.h"

#include <dlfcn.h>
#include <string.h>

/* Returns what is wrong, or NULL. */
static const char *load(const char *file, const struct symbol *symbols)
{
    void *library = file ? dlopen(file, RTLD_LAZY | RTLD_LOCAL) : NULL;
    if (!library)
        return "not found";
    /* A search from the library's handle finds the MPI that it was linked with. */
    if (dlsym(library, "PMPI_Init") != dlsym(RTLD_DEFAULT, "PMPI_Init")) {
        dlclose(library);
        return "built for another MPI";
    }
    for (; symbols->name; symbols++) {
        void *address = dlsym(library, symbols->name);
        if (!address)
            return "lacks a function";
        memcpy(symbols->pointer, (const void *)&address, sizeof address);
    }
    return NULL;
}

bool load_library(const struct bench *bench, const char *title, const char *file,
                  const struct symbol *symbols)
{
    if (bench->no_baselines)
        return false;
    const char *problem = load(file, symbols);
    int loaded = !problem;
    MPI_Allreduce(MPI_IN_PLACE, &loaded, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    if (!loaded && !problem)
        problem = "not on every process";
    report_fact(bench, title, loaded ? file : problem);
    return loaded;
}
