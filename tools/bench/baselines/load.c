#include "load.h"

#include "../report.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum verdict { USABLE, OTHER_MPI, NOT_LOADED };

static const char *tried;
static enum verdict verdict = NOT_LOADED;

/* A search from the library's handle finds the MPI that it was linked with. */
static enum verdict judge(const char *file)
{
    void *library = dlopen(file, RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return NOT_LOADED;
    return dlsym(library, "PMPI_Init") == dlsym(RTLD_DEFAULT, "PMPI_Init") ? USABLE : OTHER_MPI;
}

/* A child makes the trial. Loading another MPI's libraries runs their constructors, which can call
 * our MPI with their own handles. */
void try_library(const char *file)
{
    tried = file;
    const pid_t child = fork();
    if (child == 0)
        _exit((int)judge(file));
    int status = 0;
    if (child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status) &&
        WEXITSTATUS(status) < NOT_LOADED)
        verdict = (enum verdict)WEXITSTATUS(status);
}

/* Returns what is wrong, or NULL. */
static const char *load(const struct symbol *symbols)
{
    if (verdict == OTHER_MPI)
        return "built for another MPI";
    void *library = verdict == USABLE ? dlopen(tried, RTLD_LAZY | RTLD_LOCAL) : NULL;
    if (!library)
        return "not found, or cannot be loaded";
    for (; symbols->name; symbols++) {
        void *address = dlsym(library, symbols->name);
        if (!address)
            return "lacks a function";
        memcpy(symbols->pointer, (const void *)&address, sizeof address);
    }
    return NULL;
}

bool load_library(const struct bench *bench, const char *title, const struct symbol *symbols)
{
    if (bench->no_baselines)
        return false;
    const char *problem = load(symbols);
    int loaded = !problem;
    MPI_Allreduce(MPI_IN_PLACE, &loaded, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    if (!loaded && !problem)
        problem = "not on every process";
    report_fact(bench, title, loaded ? tried : problem);
    return loaded;
}
