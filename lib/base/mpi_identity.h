/* Notices a program that was built with another MPI than the library. The two families of MPI agree
 * on few calls and on no handle: Open MPI's are pointers, and MPICH's are integers.
 *
 * All is inline, as the libraries on top of the public API need it too. */
#ifndef RDMAI_MPI_IDENTITY_H
#define RDMAI_MPI_IDENTITY_H

#include <mpi.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(OPEN_MPI)

#define OWN_MPI "Open MPI"
#define OTHER_MPI "MPICH"
#define OTHER_MPI_BANNERS "MPICH", "MVAPICH", "Intel(R) MPI"

static inline int is_foreign_handle(MPI_Comm comm)
{
    const uintptr_t world = 0x44000000, self = 0x44000001, null = 0x04000000;
    return (uintptr_t)comm == world || (uintptr_t)comm == self || (uintptr_t)comm == null;
}

#elif defined(MPICH_VERSION)

#define OWN_MPI "MPICH"
#define OTHER_MPI "Open MPI"
#define OTHER_MPI_BANNERS "Open MPI", "Spectrum MPI"

/* Their addresses are Open MPI's predefined handles, and NULL where it is not loaded. */
extern char ompi_mpi_comm_world[] __attribute__((weak));
extern char ompi_mpi_comm_self[] __attribute__((weak));
extern char ompi_mpi_comm_null[] __attribute__((weak));

static inline int is_foreign_handle(MPI_Comm comm)
{
    const char *const handles[] = {ompi_mpi_comm_world, ompi_mpi_comm_self, ompi_mpi_comm_null};
    for (size_t i = 0; i < sizeof handles / sizeof *handles; i++) {
        if (handles[i] && (uint32_t)(uintptr_t)handles[i] == (uint32_t)comm)
            return 1;
    }
    return 0;
}

#else

#define OWN_MPI "another MPI"
#define OTHER_MPI NULL
#define OTHER_MPI_BANNERS NULL

static inline int is_foreign_handle(MPI_Comm comm)
{
    (void)comm;
    return 0;
}

#endif

/* The name of the other family if it answers our calls, as the program's MPI does when both are
 * loaded; else NULL. If it does, no call that takes a handle is safe, not even MPI_Abort. */
static inline const char *rdmai_mpi_foreign(void)
{
    static const char *const banners[] = {OTHER_MPI_BANNERS, NULL};
    /* MPICH writes up to 8192 bytes, where Open MPI's header promises 256. */
    char version[8192 + MPI_MAX_LIBRARY_VERSION_STRING] = "";
    int length = 0;
    MPI_Get_library_version(version, &length);
    version[strcspn(version, ",\n")] = '\0'; /* the rest can quote paths and options */
    for (const char *const *banner = banners; *banner; banner++) {
        if (strstr(version, *banner))
            return OTHER_MPI;
    }
    return NULL;
}

/* The same, or if `comm` is predefined by the other family. That is the only sign when the linker
 * has dropped the program's MPI, or put ours first; and then no other handle can be the other's. */
static inline const char *rdmai_mpi_foreign_to(MPI_Comm comm)
{
    return is_foreign_handle(comm) ? OTHER_MPI : rdmai_mpi_foreign();
}

#endif
