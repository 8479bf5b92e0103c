/* check-rdma [TEXT]...           launches the jobs whose description contains every TEXT
 * check-rdma --inside GROUP...   is one process of a job
 *
 * The launching process never initialises MPI. */
#include "runner.h"

#include "harness.h"

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define TIMED_OUT 124
#define GROUPS_MAX 32
#define AT_ONCE 4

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
    struct launch job; /* whose `groups` and `settings` may be gone */
    char name[1024];
    FILE *output;
    double start;
    pid_t child;
};

static struct running running[AT_ONCE];
static size_t running_count;

static _Noreturn void become(const struct launch *job, FILE *output)
{
    char *words[64] = {"env"};
    size_t count = add_words(words, 1, job->settings);
    if (job->flags & SLEEPS) {
        words[count++] = "sh";
        words[count++] = "-c";
        words[count++] = IN_OWN_TMPDIR;
    }
    words[count++] = getenv("MPI_RUN");
    words[count++] = launcher;
    words[count++] = (char *)job->processes;
    words[count++] = self;
    words[count++] = "--inside";
    add_words(words, count, job->groups);
    dup2(fileno(output), STDOUT_FILENO);
    dup2(fileno(output), STDERR_FILENO);
    execvp(words[0], words);
    _exit(127);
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

static void report(const struct running *run, int status)
{
    static char text[MIB]; /* all that mpi-run passes on */
    rewind(run->output);
    text[fread(text, 1, sizeof text - 1, run->output)] = '\0';
    fclose(run->output);
    const bool passed = judge(&run->job, status, text);
    printf("%s %d - %s (%.1f s)\n", passed ? "ok" : "not ok", ++launched, run->name,
           real_seconds() - run->start);
    if (passed && !getenv("TEST_VERBOSE"))
        return;
    failed += !passed;
    printf("# exit status %d%s\n", status, status == TIMED_OUT ? " (timed out)" : "");
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        printf("# %s\n", line);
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
            if (running[i].child != child)
                continue;
            report(&running[i], WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
            running[i] = running[--running_count];
        }
    }
}

void launch(struct launch job)
{
    struct running run = {.job = job};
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

    await_jobs(job.flags & SLEEPS ? AT_ONCE - 1 : 0);
    fflush(stdout);
    run.output = tmpfile();
    run.start = real_seconds();
    if (!run.output || (run.child = fork()) < 0)
        abort();
    if (run.child == 0)
        become(&job, run.output);
    running[running_count++] = run;
    if (!(job.flags & SLEEPS))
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
