#include "diag/trace.h"

#include "diag/json.h"
#include "job/report.h"
#include "job/wait.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define HEAD "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n"
#define TAIL "\n]}\n"
#define EVENT_MAX (JSON_SIZE(MESSAGE_MAX) + 256)
#define PENDING_MAX (64 * KIB)
#define NS_PER_S INT64_C(1000000000)

/* Times are the wall clock's, so that the files of several hosts line up. They count from the last
 * multiple of this many seconds, as a reader's doubles would round larger ones. */
#define ERA_SECONDS (1 << 20)

static struct {
    pthread_mutex_t lock;
    int users;
    int tracks;
    int rank;
    int file; /* -1 while closed, and after a failed write */
    pid_t owner;
    char path[SETTING_PATH_MAX]; /* kept after closing, so that reopening appends */
    off_t end;                   /* of the events in the file, where the tail stands */
    int64_t shift;               /* from our clock to the trace's */
    int64_t written_at;
    size_t used;
} trace = {.lock = PTHREAD_MUTEX_INITIALIZER, .file = -1};

static char pending[PENDING_MAX + sizeof TAIL];

static void close_file(void)
{
    close(trace.file);
    trace.file = -1;
}

static bool write_at(const char *bytes, size_t size, off_t offset)
{
    while (size > 0) {
        const ssize_t count = pwrite(trace.file, bytes, size, offset);
        if (count < 0 && errno != EINTR)
            return false;
        const size_t done = count < 0 ? 0 : (size_t)count;
        bytes += done;
        size -= done;
        offset += (off_t)done;
    }
    return true;
}

/* Gives 0, or an errno. After a failure, the file is cut back to valid JSON and closed. */
static int write_pending(void)
{
    const size_t size = trace.used;
    trace.used = 0;
    trace.written_at = rdmai_nanoseconds();
    memcpy(pending + size, TAIL, sizeof TAIL);
    if (write_at(pending, size + strlen(TAIL), trace.end)) {
        trace.end += (off_t)size;
        return 0;
    }
    const int error = errno;
    if (ftruncate(trace.file, trace.end) == 0 && trace.end > 0)
        write_at(TAIL, strlen(TAIL), trace.end);
    close_file();
    return error;
}

static void flush(void)
{
    const int error = trace.file >= 0 && trace.used > 0 ? write_pending() : 0;
    if (!error)
        return;
    char cause[CAUSE_MAX];
    snprintf(cause, sizeof cause, "cannot write %.250s: %s; the trace ends here", trace.path,
             strerror(error));
    rdmai_print(ON_ERROR_PRINT, trace.rank, "RDMA_TRACE", "", cause);
}

static PRINTF_LIKE(1, 2) void add(const char *format, ...)
{
    if (PENDING_MAX - trace.used < EVENT_MAX)
        flush();
    if (trace.file < 0)
        return;
    va_list arguments;
    va_start(arguments, format);
    trace.used += (size_t)vsnprintf(pending + trace.used, EVENT_MAX, format, arguments);
    va_end(arguments);
}

static void begin_file(void)
{
    struct timespec wall;
    clock_gettime(CLOCK_REALTIME, &wall);
    trace.shift = wall.tv_sec % ERA_SECONDS * NS_PER_S + wall.tv_nsec - rdmai_nanoseconds();
    trace.end = 0;
    add(HEAD "{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%d,\"args\":{\"name\":\"rank %d\"}}",
        trace.rank + 1, trace.rank); /* Perfetto keeps pid 0 for the idle task */
}

/* Without O_NONBLOCK, a pipe that nobody reads would hang us. */
static int open_file(const char *path, int rank)
{
    trace.file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666);
    if (trace.file < 0)
        return errno;
    trace.owner = getpid();
    trace.rank = rank;
    const off_t size = lseek(trace.file, 0, SEEK_END);
    if (strcmp(path, trace.path) == 0 && size == trace.end + (off_t)strlen(TAIL))
        return 0;
    if (size > 0 && ftruncate(trace.file, 0) != 0) {
        const int error = errno;
        close_file();
        return error;
    }
    memcpy(trace.path, path, strlen(path) + 1);
    begin_file();
    return write_pending();
}

rdma_status_t rdmai_trace_join(struct job *job, int rank, int *track)
{
    char pattern[SETTING_PATH_MAX];
    char path[SETTING_PATH_MAX];
    rdmai_setting_path(SETTING_TRACE, pattern);
    const char *flaw = rdmai_trace_path(path, pattern, rank);
    if (flaw)
        return FAIL(job, RDMA_ERR_ARGUMENT, "RDMA_TRACE is \"%.60s\", which %s", pattern, flaw);

    pthread_mutex_lock(&trace.lock);
    const int error = trace.users == 0 ? open_file(path, rank) : 0;
    if (!error) {
        trace.users++;
        *track = ++trace.tracks;
        add(",\n{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":%d,\"tid\":%d,\"args\":{\"name\":"
            "\"context %d: pid %d of %d\"}}",
            rank + 1, *track, *track, job->pid, job->nprocs);
    }
    pthread_mutex_unlock(&trace.lock);
    if (error)
        return FAIL(job, RDMA_ERR_ARGUMENT, "cannot write %.250s, which RDMA_TRACE names: %s", path,
                    strerror(error));
    return RDMA_SUCCESS;
}

void rdmai_trace_leave(void)
{
    pthread_mutex_lock(&trace.lock);
    flush();
    if (--trace.users == 0 && trace.file >= 0)
        close_file();
    pthread_mutex_unlock(&trace.lock);
}

/* For a program that exits with a context open. A forked child has only a copy of the events. */
static __attribute__((destructor)) void flush_at_exit(void)
{
    if (pthread_mutex_trylock(&trace.lock) != 0)
        return;
    if (trace.owner == getpid())
        flush();
    pthread_mutex_unlock(&trace.lock);
}

/* Printed as integers, which no locale changes. */
#define MICROSECONDS "%" PRId64 ".%03" PRId64
#define SPLIT(nanoseconds) (nanoseconds) / 1000, (nanoseconds) % 1000

void rdmai_trace_span(int track, const char *name, int64_t start, int64_t end, const char *members)
{
    pthread_mutex_lock(&trace.lock);
    add(",\n{\"ph\":\"X\",\"name\":\"%s\",\"pid\":%d,\"tid\":%d,\"ts\":" MICROSECONDS
        ",\"dur\":" MICROSECONDS ",\"args\":{%s}}",
        name, trace.rank + 1, track, SPLIT(start + trace.shift), SPLIT(end - start), members);
    if (end - trace.written_at > NS_PER_S)
        flush();
    pthread_mutex_unlock(&trace.lock);
}

void rdmai_trace_mark(int track, const char *name, const char *text, bool urgent)
{
    char quoted[JSON_SIZE(MESSAGE_MAX)];
    const int64_t now = rdmai_nanoseconds();
    pthread_mutex_lock(&trace.lock);
    add(",\n{\"ph\":\"i\",\"s\":\"t\",\"name\":\"%s\",\"pid\":%d,\"tid\":%d,\"ts\":" MICROSECONDS
        ",\"args\":{\"text\":%s}}",
        name, trace.rank + 1, track, SPLIT(now + trace.shift), rdmai_json_quote(quoted, text));
    if (urgent)
        flush();
    pthread_mutex_unlock(&trace.lock);
}
