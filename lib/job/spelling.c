#include "job/spelling.h"

#include "job/report.h"
#include "job/wait.h"

#include <stdatomic.h>
#include <stdio.h>

enum { LETTERS_MAX = 32, PREFIX_LETTERS = 4, LONG_WORD = 7 };

/* A variable's name in lower case, without a leading "lib" and without separators between words. */
struct name {
    char letters[LETTERS_MAX + 1];
    int words;
    size_t first_word, last_word; /* their lengths */
};

static bool is_in_word(char c)
{
    return (ascii_lower(c) >= 'a' && ascii_lower(c) <= 'z') || (c >= '0' && c <= '9');
}

/* A long name is cut short, as it cannot be a misspelled setting anyway. */
static struct name read_name(const char *text)
{
    struct name name = {0};
    for (size_t length = 0, word = 0; *text && *text != '=' && length < LETTERS_MAX; text++) {
        word = is_in_word(*text) ? word + 1 : 0;
        if (word == 0)
            continue;
        name.letters[length++] = ascii_lower(*text);
        name.words += word == 1;
        name.first_word = name.words == 1 ? word : name.first_word;
        name.last_word = word;
        if (strcmp(name.letters, "lib") == 0) {
            name = (struct name){0};
            length = word = 0;
        }
    }
    return name;
}

static bool starts_swapped(const char *a, const char *b)
{
    return a[0] && b[0] && a[0] == b[1] && a[1] == b[0];
}

/* A typo adds, drops or changes a letter, or swaps two. */
static bool within_typos(const char *a, const char *b, int typos)
{
    while (*a && *a == *b)
        a++, b++;
    if (*a == *b || typos-- == 0)
        return *a == *b;
    return (*a && within_typos(a + 1, b, typos)) || (*b && within_typos(a, b + 1, typos)) ||
           (*a && *b && within_typos(a + 1, b + 1, typos)) ||
           (starts_swapped(a, b) && within_typos(a + 2, b + 2, typos));
}

/* Any other typo in the prefix is another program's prefix: RDMAV_, XDMA_, RMA_. */
static bool has_our_prefix(const struct name *name)
{
    static const char *const prefixes[] = {"rdma", "drma", "rmda", "rdam"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (strncmp(name->letters, prefixes[i], PREFIX_LETTERS) == 0)
            return true;
    }
    return false;
}

/* These are a typo away from a setting, but mean something as they stand. */
static bool is_foreign(const struct name *name)
{
    static const char *const names[] = {"rdmadeviceip", "rdmadeviceips", "rdmastate", "rdmastatus"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcmp(name->letters, names[i]) == 0)
            return true;
    }
    return false;
}

/* Two typos must not add a word, as in RDMA_CM_TIMEOUT, or replace one, as in RDMA_DEVICE_ID. */
static int typos_allowed(const struct name *name, const struct name *right)
{
    if (name->first_word != PREFIX_LETTERS)
        return 0;
    return name->words == right->words && right->last_word >= LONG_WORD ? 2 : 1;
}

enum setting rdmai_setting_meant(const char *variable)
{
    const struct name name = read_name(variable);
    if (!has_our_prefix(&name) || is_foreign(&name))
        return SETTING_COUNT;
    for (int typos = 0; typos <= 2; typos++) {
        for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
            const char *text = rdmai_setting_rules[setting].name;
            const struct name right = read_name(text);
            if (typos > typos_allowed(&name, &right) ||
                !within_typos(name.letters + PREFIX_LETTERS, right.letters + PREFIX_LETTERS, typos))
                continue;
            const size_t length = strcspn(variable, "=");
            return length == strlen(text) && !memcmp(variable, text, length) ? SETTING_COUNT
                                                                             : setting;
        }
    }
    return SETTING_COUNT;
}

static void suggest(const struct job *job, const char *variable, enum setting setting)
{
    char cause[CAUSE_MAX];
    snprintf(cause, sizeof cause, "\"%.*s\" is no setting, and is ignored; did you mean %s?",
             (int)min_size(strcspn(variable, "="), 60), variable,
             rdmai_setting_rules[setting].name);
    rdmai_advise(job, "rdma_init", "", cause);
}

/* For each setting, the lowest pid that has it misspelled prints a line, unless some process knows
 * that one was printed in an earlier context. Contexts that share no process cannot ask each other,
 * so a context prints only if it holds world rank 0 or most of the job. */
rdma_status_t rdmai_report_misspellings(struct job *job)
{
    enum { HEARD = -1, LOWEST_RANK = SETTING_COUNT };
    static atomic_bool heard[SETTING_COUNT];
    int rank = 0, size = 0;
    TRY_MPI(job, MPI_Comm_rank, rdmai_widest_comm(job), &rank);
    TRY_MPI(job, MPI_Comm_size, rdmai_widest_comm(job), &size);
    int64_t least[SETTING_COUNT + 1] = {[LOWEST_RANK] = rank};
    for (size_t i = 0; i < SETTING_COUNT; i++)
        least[i] = atomic_load(&heard[i]) ? HEARD : job->nprocs;
    for (char **variable = environ; variable && *variable; variable++) {
        const enum setting setting = rdmai_setting_meant(*variable);
        if (setting < SETTING_COUNT && least[setting] != HEARD)
            least[setting] = job->pid;
    }
    TRY(rdmai_allreduce(job, job->comm, least, (int)COUNT_OF(least), MPI_MIN));
    if (least[LOWEST_RANK] > 0 && job->nprocs <= size / 2)
        return RDMA_SUCCESS;

    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        if (least[setting] == job->nprocs || atomic_exchange(&heard[setting], true))
            continue;
        for (char **variable = environ; least[setting] == job->pid && *variable; variable++) {
            if (rdmai_setting_meant(*variable) == setting)
                suggest(job, *variable, setting);
        }
    }
    return RDMA_SUCCESS;
}
