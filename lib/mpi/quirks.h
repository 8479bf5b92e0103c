/* Which known faults the MPI in use has. Each is worked around where it is asked for. */
#ifndef RDMAI_MPI_QUIRKS_H
#define RDMAI_MPI_QUIRKS_H

#include "util/common.h"

enum quirk {
    /* Windows created at the same moment on sibling communicators share a file in /dev/shm. */
    QUIRK_WINDOWS_COLLIDE,
    /* Two threads that create windows of any kind at the same moment can crash. */
    QUIRK_WINDOWS_RACE,
    /* With cross-memory attach denied, a window of its "rdma" component is created, and then a put
     * retries for ever. Creating the window attaches too. */
    QUIRK_PUT_NEEDS_ATTACH,
    /* Such a window keeps its state in a file that the processes of a node map. It crashes where
     * two of them have one OS pid, and fails on that node alone where the file cannot be made. */
    QUIRK_WINDOWS_NEED_FILE,
    /* MPI_Finalize hangs over TCP. */
    QUIRK_FINALIZE_HANGS,
    /* Its registration cache notices munmap but not madvise, so a card goes on using old pages. */
    QUIRK_KEEPS_REMOVED_PAGES,
};

bool rdmai_mpi_has(enum quirk quirk);

/* Whether MPI_Win_fence may return before this window's transfers are done. Over UCX 1.13 it does
 * when a full queue has held one back. MPI does not tell UCX's version, so any is suspect. */
bool rdmai_fence_ends_early(MPI_Win window);

/* What a user can set to make this MPI's windows work, as the end of a sentence; may be empty. */
const char *rdmai_window_advice(void);

#endif
