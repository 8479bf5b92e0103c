/* check-rdma [TEXT]...           launches the jobs whose description contains every TEXT
 * check-rdma --inside GROUP...   is one process of a job
 *
 * The launching process never initialises MPI. */
#include "runner.h"

#include "harness.h"

#include <inttypes.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define TIMED_OUT 124
#define GROUPS_MAX 48
#define SLEEPERS 4

/* For jobs that persist. */
#define AT_ONCE_MAX 6
#define CORES_FOR_A_JOB 3
#define LAUNCHES_MAX 4
#define PATIENCE_SECONDS 30
#define SLOW_SECONDS 2

/* Open MPI's jobs race to create and remove one directory in TMPDIR. */
#define IN_OWN_TMPDIR                                                                              \
    "TMPDIR=$(mktemp -d) && export TMPDIR && trap 'rm -rf \"$TMPDIR\"' 0 && \"$0\" \"$@\""

const char *skip_reason;

static struct group *all_groups;
static void (*job_lists[100])(void);
static size_t job_list_count;
static char **filters;
static char *self, *launcher;
static int launched, failed;

static struct group *find_group(const char *name)
{
    struct group *group = all_groups;
    while (group && strcmp(group->name, name) != 0)
        group = group->next;
    return group;
}

void add_group(struct group *group)
{
    if (find_group(group->name)) {
        fprintf(stderr, "two groups are named %s\n", group->name);
        abort();
    }
    group->next = all_groups;
    all_groups = group;
}

void add_jobs(void (*launch_jobs)(void))
{
    if (job_list_count == COUNT_OF(job_lists))
        abort();
    job_lists[job_list_count++] = launch_jobs;
}

bool mpi_is(const char *version)
{
    char text[MPI_MAX_LIBRARY_VERSION_STRING] = "";
    int length = 0;
    MPI_Get_library_version(text, &length);
    return strncmp(text, version, strlen(version)) == 0;
}

static bool may_unshare(void)
{
    static int answer = -1;
    if (answer < 0) /* NOLINTNEXTLINE(cert-env33-c): a constant command */
        answer = system("unshare --mount --net ip link add hub type bridge >/dev/null 2>&1") == 0;
    return answer;
}

static const char *reason_to_skip(const struct launch *job)
{
    const bool isolated = strchr(job->processes, 'x') || strstr(job->settings, "RUN_SHM_SIZE") ||
                          strstr(job->settings, "RUN_APART");
    if (skip_reason)
        return skip_reason;
    if (!*launcher && strcmp(job->processes, "alone") != 0)
        return "configure found no MPI launcher";
    if (isolated && !may_unshare())
        return "needs root and iproute2";
    if (job->flags & NEEDS_MEMORY &&
        (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE) < 7 * GIB)
        return "needs 8 GB of memory";
    if (job->flags & NEEDS_OPEN_MPI_4 && !mpi_is("Open MPI v4."))
        return "a fault of Open MPI 4 only";
    return NULL;
}

static size_t add_words(char **words, size_t count, const char *text)
{
    static char room[2048], *next = room;
    char *rest = next;
    next += snprintf(next, (size_t)(room + sizeof room - next), "%s", text) + 1;
    for (char *word; (word = strsep(&rest, " "));) {
        if (*word)
            words[count++] = word;
    }
    return count;
}

/* A job that has been started. */
struct running {
    struct launch job; /* whose `groups` and `settings` may be gone, and so have copies here */
    char groups[1024], settings[400], name[1500];
    int launches;
    size_t first; /* so many tests are left out, as earlier launches have tried them */
    FILE *output;
    double start;
    pid_t child;
};

static struct running running[AT_ONCE_MAX];
static size_t running_count;
static double deadline = INFINITY;

static void set_number(const char *name, uint64_t value, bool replace)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, value);
    setenv(name, text, replace);
}

static _Noreturn void become(const struct running *run)
{
    char *words[GROUPS_MAX + 32] = {"env"};
    size_t count = add_words(words, 1, run->settings);
    if (run->job.flags & (SLEEPS | PERSISTS)) {
        words[count++] = "sh";
        words[count++] = "-c";
        words[count++] = IN_OWN_TMPDIR;
    }
    if (run->job.flags & PERSISTS) {
        set_number("TEST_VERBOSE", 1, false);
        set_number("TEST_PATIENCE", PATIENCE_SECONDS, false);
        set_number("TEST_FIRST", run->first, true);
    }
    if (isfinite(deadline))
        set_number("RUN_SECONDS", 1 + (uint64_t)(deadline - run->start), true);
    words[count++] = getenv("MPI_RUN");
    words[count++] = launcher;
    words[count++] = (char *)run->job.processes;
    words[count++] = self;
    words[count++] = "--inside";
    add_words(words, count, run->groups);
    dup2(fileno(run->output), STDOUT_FILENO);
    dup2(fileno(run->output), STDERR_FILENO);
    execvp(words[0], words);
    _exit(127);
}

static void start(struct running run)
{
    run.start = real_seconds();
    if (run.start >= deadline) {
        printf("not ok %d - %s: not run, as the time is over\n", ++launched, run.name);
        failed++;
        return;
    }
    fflush(stdout);
    run.output = tmpfile();
    run.launches++;
    if (!run.output || (run.child = fork()) < 0)
        abort();
    if (run.child == 0)
        become(&run);
    running[running_count++] = run;
}

static bool judge(const struct launch *job, int status, const char *output)
{
    const bool right_status =
        job->status == ANY_FAILURE ? status != 0 && status != TIMED_OUT : status == job->status;
    return right_status && strstr(output, job->says ? job->says : " tests\n") &&
           !(job->never && strstr(output, job->never));
}

static void mark_groups(const char *groups)
{
    char names[1024];
    snprintf(names, sizeof names, "%s", groups);
    for (char *rest = names, *name; (name = strsep(&rest, " "));) {
        struct group *group = find_group(name);
        if (group)
            group->has_job = true;
    }
}

/* NULL if the groups have no more than `place` tests. */
static const char *test_at(const char *groups, size_t place)
{
    char names[1024];
    snprintf(names, sizeof names, "%s", groups);
    for (char *rest = names, *name; (name = strsep(&rest, " "));) {
        const struct group *group = find_group(name);
        for (size_t i = 0; group && group->tests[i]; i++) {
            if (place-- == 0)
                return (*group->tests[i])->name;
        }
    }
    return NULL;
}

static bool is_wanted(const char *name, unsigned flags)
{
    for (char **filter = filters; *filter; filter++) {
        if (!strstr(name, *filter))
            return false;
    }
    if (getenv("TEST_QUICK"))
        return flags & QUICK && !(flags & SOAK);
    if (getenv("TEST_SECOND_MPI") && flags & (QUICK | ONE_MPI))
        return false;
    return !(flags & SOAK) || getenv("TEST_SOAK");
}

static const char *after(const char *line, const char *beginning)
{
    return strncmp(line, beginning, strlen(beginning)) == 0 ? line + strlen(beginning) : NULL;
}

/* Shows what matters of a job's output. Gives the number of tests that passed, if it tells. */
static size_t show_output(char *text, bool passed)
{
    const bool verbose = getenv("TEST_VERBOSE");
    size_t tests = 0;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        const char *time = after(line, TEST_PASSED), *skipped = after(line, TEST_SKIPPED);
        tests += time != NULL;
        if (skipped)
            printf("ok %d - %s\n", ++launched, skipped);
        else if (verbose || (time ? strtod(time, NULL) >= SLOW_SECONDS : !passed))
            printf("# %s\n", line);
    }
    return tests;
}

static void conclude(struct running run, int status)
{
    static char text[MIB]; /* all that mpi-run passes on */
    char note[200];
    rewind(run.output);
    text[fread(text, 1, sizeof text - 1, run.output)] = '\0';
    fclose(run.output);
    const bool passed = judge(&run.job, status, text);
    const char *skipped = passed ? strstr(text, JOB_SKIPPED) : NULL;
    const char *why = skipped ? after(skipped, JOB_SKIPPED) : NULL;
    if (why)
        snprintf(note, sizeof note, "# SKIP %.*s", (int)strcspn(why, "\n"), why);
    else
        snprintf(note, sizeof note, "(%.1f s)", real_seconds() - run.start);
    printf("%s %d - %s", passed ? "ok" : "not ok", ++launched, run.name);
    if (run.first > 0)
        printf(", TEST_FIRST=%zu", run.first);
    printf(" %s\n", note);
    failed += !passed;
    if (!passed)
        printf("# exit status %d%s\n", status, status == TIMED_OUT ? " (timed out)" : "");
    run.first += show_output(text, passed);
    if (!passed && run.job.flags & PERSISTS) {
        printf("# pid 0 had got to %s\n", test_at(run.groups, run.first++) ?: "the end");
        const char *next = test_at(run.groups, run.first);
        if (next && run.launches < LAUNCHES_MAX)
            start(run);
        else if (next)
            printf("# given up before %s (TEST_FIRST=%zu)\n", next, run.first);
    }
    fflush(stdout);
}

/* Reports jobs as they end, until `most` are left. */
static void await_jobs(size_t most)
{
    while (running_count > most) {
        int status = 0;
        const pid_t child = wait(&status);
        if (child < 0)
            abort();
        for (size_t i = 0; i < running_count; i++) {
            const struct running run = running[i];
            if (run.child != child)
                continue;
            running[i] = running[--running_count];
            conclude(run, WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
            break;
        }
    }
}

static size_t at_once(unsigned flags)
{
    cpu_set_t cores;
    if (!(flags & PERSISTS) || sched_getaffinity(0, sizeof cores, &cores))
        return flags & SLEEPS ? SLEEPERS : 1;
    const size_t wanted = number_from("TEST_AT_ONCE", (size_t)CPU_COUNT(&cores) / CORES_FOR_A_JOB);
    return min_size(max_size(wanted, 1), AT_ONCE_MAX);
}

void launch(struct launch job)
{
    struct running run = {.job = job};
    snprintf(run.groups, sizeof run.groups, "%s", job.groups);
    snprintf(run.settings, sizeof run.settings, "%s", job.settings);
    snprintf(run.name, sizeof run.name, "%s, on %s%s%s", job.groups, job.processes,
             *job.settings ? ", " : "", job.settings);
    mark_groups(job.groups);
    if (!is_wanted(run.name, job.flags))
        return;
    const char *reason = reason_to_skip(&job);
    if (reason) {
        printf("ok %d - %s # SKIP %s\n", ++launched, run.name, reason);
        return;
    }
    await_jobs(at_once(job.flags) - 1);
    start(run);
    if (!(job.flags & (SLEEPS | PERSISTS)))
        await_jobs(0);
}

void plain(const char *groups, const char *processes, const char *settings, unsigned flags)
{
    launch((struct launch){groups, processes, settings, .flags = flags});
}

void on_one_transport(const char *transport, const char *groups, const char *processes,
                      const char *settings, unsigned flags)
{
    static const char *const transports[] = {"auto", "rma", "msg"};
    for (size_t i = 0; i < COUNT_OF(transports); i++) {
        char all[200];
        snprintf(all, sizeof all, "RDMA_TRANSPORT=%s%s%s", transports[i], *settings ? " " : "",
                 settings);
        plain(groups, processes, all,
              transport && strcmp(transport, transports[i]) != 0 ? flags | SOAK : flags);
    }
}

void on_each_transport(const char *groups, const char *processes, const char *settings,
                       unsigned flags)
{
    on_one_transport(NULL, groups, processes, settings, flags);
}

void scripts_launch(const char *groups)
{
    mark_groups(groups);
}

static void report_groups_without_jobs(void)
{
    for (const struct group *group = all_groups; group; group = group->next) {
        if (group->has_job)
            continue;
        printf("not ok %d - no job runs the group %s\n", ++launched, group->name);
        failed++;
    }
}

static int run_inside(char **names)
{
    const struct group *chosen[GROUPS_MAX + 1] = {0};
    for (size_t count = 0; count < GROUPS_MAX && names[count]; count++) {
        chosen[count] = find_group(names[count]);
        if (!chosen[count]) {
            fprintf(stderr, "there is no group named %s\n", names[count]);
            return EXIT_FAILURE;
        }
    }
    return chosen[0] ? run_groups(chosen) : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "--inside") == 0)
        return run_inside(argv + 2);
    self = realpath("/proc/self/exe", NULL);
    filters = argv + 1;
    launcher = getenv("MPIEXEC");
    if (!self || !getenv("MPI_RUN") || !launcher) {
        printf("Bail out! Set MPI_RUN and MPIEXEC, as make check does.\n");
        return EXIT_FAILURE;
    }
    if (getenv("TEST_SECONDS"))
        deadline = real_seconds() + (double)number_from("TEST_SECONDS", 0);
    for (size_t i = 0; i < job_list_count; i++) {
        skip_reason = NULL;
        job_lists[i]();
        await_jobs(0);
    }
    if (!*filters)
        report_groups_without_jobs();
    printf("1..%d\n", launched);
    return launched > 0 && failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
