/* Notices a program that was built with another MPI than the library. The families of MPI agree on
 * few calls and on no handle: Open MPI's are pointers, MPICH's are integers, and those of MPI 5's
 * standard ABI are pointers with small values.
 *
 * It is all inline, as the BSPlib library needs it too. */
#ifndef RDMAI_MPI_IDENTITY_H
#define RDMAI_MPI_IDENTITY_H

#include <mpi.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum mpi_family { FAMILY_NONE, FAMILY_OPEN_MPI, FAMILY_MPICH, FAMILY_ABI };

#if defined(MPI_ABI_VERSION)
#define OWN_FAMILY FAMILY_ABI
#define OWN_MPI "the standard ABI"
#elif defined(OPEN_MPI)
#define OWN_FAMILY FAMILY_OPEN_MPI
#define OWN_MPI "Open MPI"
#elif defined(MPICH_VERSION)
#define OWN_FAMILY FAMILY_MPICH
#define OWN_MPI "MPICH"
#else
#define OWN_FAMILY FAMILY_NONE
#define OWN_MPI "another MPI"
#endif

/* The cause to report, as a format that takes the name of the other MPI. */
#define FOREIGN_MPI_CAUSE                                                                          \
    "the program uses %s, but librdma was built with " OWN_MPI "; build both with "                \
    "one MPI (`pkg-config --variable=mpicc rdma` names the library's compiler)"

#ifndef OPEN_MPI
/* Their addresses are Open MPI's predefined handles, and NULL where it is not loaded. */
extern char ompi_mpi_comm_world[] __attribute__((weak));
extern char ompi_mpi_comm_self[] __attribute__((weak));
extern char ompi_mpi_comm_null[] __attribute__((weak));
#endif

/* The family that predefines `comm`. Where our MPI_Comm is an int, it holds only the low 32 bits of
 * another family's pointer. */
static inline enum mpi_family family_of_handle(MPI_Comm comm)
{
    const uintptr_t value = sizeof(MPI_Comm) == 4 ? (uint32_t)(uintptr_t)comm : (uintptr_t)comm;
    if (value == 0x44000000 || value == 0x44000001 || value == 0x04000000)
        return FAMILY_MPICH;
    if (value >= 0x100 && value <= 0x102)
        return FAMILY_ABI;
#ifndef OPEN_MPI
    const char *const handles[] = {ompi_mpi_comm_world, ompi_mpi_comm_self, ompi_mpi_comm_null};
    for (size_t i = 0; i < sizeof handles / sizeof *handles; i++) {
        if (handles[i] && (uint32_t)(uintptr_t)handles[i] == (uint32_t)value)
            return FAMILY_OPEN_MPI;
    }
#endif
    return FAMILY_NONE;
}

/* The family of the MPI that our calls reach. If two are loaded, that is usually the program's. */
static inline enum mpi_family family_that_answers(void)
{
#if MPI_VERSION >= 5
    int major = -1;
    int minor = -1;
    MPI_Abi_get_version(&major, &minor);
    if (major > 0)
        return FAMILY_ABI;
#endif
    /* MPICH writes up to 8192 bytes, where Open MPI's header promises 256. */
    char version[8192 + MPI_MAX_LIBRARY_VERSION_STRING] = "";
    int length = 0;
    MPI_Get_library_version(version, &length);
    version[strcspn(version, ",\n")] = '\0'; /* the rest can quote paths and options */
    if (strstr(version, "Open MPI") || strstr(version, "Spectrum MPI"))
        return FAMILY_OPEN_MPI;
    if (strstr(version, "MPICH") || strstr(version, "MVAPICH") || strstr(version, "Intel(R) MPI"))
        return FAMILY_MPICH;
    return FAMILY_NONE;
}

static inline const char *name_if_foreign(enum mpi_family family)
{
    static const char *const names[] = {NULL, "Open MPI", "MPICH", "the standard ABI"};
    return family == OWN_FAMILY || OWN_FAMILY == FAMILY_NONE ? NULL : names[family];
}

/* The name of another family if our calls reach it; else NULL. If they do, no call that takes a
 * handle is safe, not even MPI_Abort. */
static inline const char *rdmai_mpi_foreign(void)
{
    return name_if_foreign(family_that_answers());
}

/* The same, but it also names a family that predefines `comm`. That is the only sign when the
 * linker has dropped the program's MPI or put ours first. The program's other handles then come
 * from our MPI. */
static inline const char *rdmai_mpi_foreign_to(MPI_Comm comm)
{
    const char *foreign = name_if_foreign(family_of_handle(comm));
    return foreign ? foreign : rdmai_mpi_foreign();
}

#endif
