/* How programs start and end. test.sh judges what they print, and their status. */
#include "cases.h"

#include <mpi.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static int wanted; /* only pid 0 sets it */

/* Each process prints its left neighbour's pid, having been told by a put. */
static void ring(void)
{
    bsp_begin(wanted);
    const int pid = bsp_pid();
    int left = -1;
    bsp_push_reg(&left, sizeof left);
    bsp_sync();
    bsp_put(right_pid(), &pid, &left, 0, sizeof pid);
    bsp_sync();
    printf("said: %d of %d after %d\n", pid, bsp_nprocs(), left);

    /* None of this takes effect, and none need agree. */
    bsp_put(right_pid(), &(int){-1}, &left, 0, sizeof pid);
    bsp_send(0, NULL, &pid, sizeof pid);
    if (pid == 0)
        bsp_pop_reg(&left);
    bsp_end();
    EXPECT(left >= 0);
}

static void reads_input(void)
{
    char line[16] = "";
    bsp_init(ring, 0, NULL);
    printf("said: before, %d\n", bsp_nprocs());
    EXPECT(fgets(line, sizeof line, stdin));
    wanted = (int)strtol(line, NULL, 10);
    ring();
    printf("said: after, %d\n", bsp_nprocs());
}

static void asks_for_more(void)
{
    wanted = 1000;
    ring();
    fputs("said: after\n", stdout);
}

static void owns_mpi(void)
{
    MPI_Init(NULL, NULL);
    wanted = 2;
    ring();
    MPI_Finalize();
    fputs("said: after\n", stdout);
}

static void only_counts(void)
{
    printf("said: %d\n", bsp_nprocs());
}

static void never_begins(void)
{
    bsp_init(ring, 0, NULL);
    fputs("said: usage\n", stdout);
}

static void fails_before(void)
{
    never_begins();
    exit(3);
}

static void fails_after(void)
{
    asks_for_more();
    exit(4);
}

static void fails_inside(void)
{
    bsp_begin(bsp_nprocs());
    if (is_last())
        exit(5);
    bsp_sync();
}

static void forks(void)
{
    int status = -1;
    bsp_begin(bsp_nprocs());
    const pid_t child = fork();
    if (child == 0)
        exit(0);
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
    bsp_end();
    fputs("said: after\n", stdout);
}

/* As free() does with a large array. */
static void frees_before_sync(void)
{
    enum { SIZE = 1 << 20 };
    bsp_begin(bsp_nprocs());
    char *area = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(area != MAP_FAILED);
    bsp_push_reg(area, SIZE);
    bsp_sync();
    bsp_put(right_pid(), "x", area, 0, 1);
    bsp_sync();
    bsp_pop_reg(area);
    EXPECT(*area == 'x' && munmap(area, SIZE) == 0);
    bsp_sync();
    bsp_end();
    fputs("said: after\n", stdout);
}

/* The others are busy outside the library, in a sync, and left out of the SPMD part. */
static void one_aborts(void)
{
    bsp_begin(3);
    bsp_sync();
    if (bsp_pid() == 0)
        pause();
    if (bsp_pid() == 1)
        bsp_abort("said: %s %d", "100%s of", 1);
    bsp_sync();
}

static void aborts_before(void)
{
    bsp_abort("said: early\n");
}

bool run_life(const char *name)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"reads-input", reads_input},
                 {"asks-for-more", asks_for_more},
                 {"owns-mpi", owns_mpi},
                 {"only-counts", only_counts},
                 {"never-begins", never_begins},
                 {"fails-before", fails_before},
                 {"fails-after", fails_after},
                 {"fails-inside", fails_inside},
                 {"one-aborts", one_aborts},
                 {"aborts-before", aborts_before},
                 {"frees-before-sync", frees_before_sync},
                 {"forks", forks}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        if (strcmp(name, cases[i].name) == 0) {
            cases[i].run();
            return true;
        }
    }
    return false;
}
