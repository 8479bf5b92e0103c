/* The known bugs, or quirks, of the MPI in use. The code that asks about one works around it. */
#ifndef RDMAI_MPI_QUIRKS_H
#define RDMAI_MPI_QUIRKS_H

#include "util/common.h"

enum quirk {
    /* Windows created at the same moment on sibling communicators share a file in /dev/shm. */
    QUIRK_WINDOWS_COLLIDE,
    /* Two threads that create windows of any kind at the same moment can crash. */
    QUIRK_WINDOWS_RACE,
    /* Where cross-memory attach is denied, Open MPI's "rdma" component still creates a window, and
       a put then retries for ever. Creating the window uses cross-memory attach too. */
    QUIRK_PUT_NEEDS_ATTACH,
    /* A window of that component keeps its state in a file that the processes of a node map. It
       crashes if two of them have the same OS pid. If the file cannot be made, it fails on that
       node alone. */
    QUIRK_WINDOWS_NEED_FILE,
    /* MPI_Finalize hangs over TCP. */
    QUIRK_FINALIZE_HANGS,
    /* Over TCP, a message of much more than 16 KiB waits for a handshake with its receiver. */
    QUIRK_EARLY_HANDSHAKE,
    /* MPI's registration cache notices munmap but not madvise, so a network card goes on using the
       old pages. */
    QUIRK_KEEPS_REMOVED_PAGES,
    QUIRK_COUNT
};

bool rdmai_mpi_has(enum quirk quirk);

/* Whether MPI_Win_fence may return before this window's transfers are done. Over UCX 1.13 it does
 * when a full queue has held one back. MPI does not tell UCX's version, so any is suspect. */
bool rdmai_fence_ends_early(MPI_Win window);

/* What a user can set to make this MPI's windows work, as the end of a sentence; may be empty. */
const char *rdmai_window_advice(void);

#endif
