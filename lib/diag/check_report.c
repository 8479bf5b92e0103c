/* Composes and prints RDMA_CHECK's reports. They bypass the error handler, as no call has
 * failed. */
#include "diag/diag.h"
#include "job/report.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

/* The most reports of each kind. A mistake in a loop would otherwise fill a disk. */
#define PRINTED_MAX 10

void rdmai_check_report(struct diag *diag, enum finding finding, const char *format, ...)
{
    const struct job *job = diag->job;
    const bool warns = finding >= FOUND_OVERLAP;
    diag->counters[warns ? RDMA_STAT_CHECK_WARNINGS : RDMA_STAT_CHECK_ERRORS]++;
    if (diag->check.printed[finding] == PRINTED_MAX)
        return;

    char preamble[100];
    char cause[CAUSE_MAX];
    char message[MESSAGE_MAX];
    snprintf(
        preamble, sizeof preamble,
        "RDMA_CHECK %s in superstep %" PRIu64 "%s: ", warns ? "warning" : "error", diag->superstep,
        ++diag->check.printed[finding] == PRINTED_MAX ? " (more of its kind are not shown)" : "");
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    rdmai_compose(message, job->pid, diag->call, preamble, cause);
    rdmai_diag_mark(diag, "check", message, true);
    const bool aborts = !warns && job_choice(job, SETTING_ON_ERROR) == ON_ERROR_ABORT;
    rdmai_handle_by_default(aborts ? ON_ERROR_ABORT : ON_ERROR_PRINT, message);
}

void rdmai_check_report_too_much(struct diag *diag)
{
    if (diag->check.printed[FOUND_TOO_MUCH] == 0)
        rdmai_check_report(diag, FOUND_TOO_MUCH,
                           "some bytes go unchecked, as a copy of them needs more than %zu MiB or "
                           "more memory than there is",
                           SNAPSHOTS_MAX / MIB);
}

struct phrase rdmai_describe_transfer(const struct check *check,
                                      const struct transfer_event *transfer)
{
    struct phrase phrase;
    const char *region = transfer->region == NO_REGION
                             ? NULL
                             : known_region(check, true, transfer->region)->is.label;
    const char *way = transfer->writes && !transfer->is_result ? "from" : "to";
    if (transfer->collective)
        snprintf(phrase.text, sizeof phrase.text, "%s (%zu bytes)", transfer->noun, transfer->size);
    else if (transfer->pid < 0 && region)
        snprintf(phrase.text, sizeof phrase.text, "%s of %zu bytes (%s)", transfer->noun,
                 transfer->size, region);
    else if (region)
        snprintf(phrase.text, sizeof phrase.text, "%s of %zu bytes %s pid %d (%s, offset %zu)",
                 transfer->noun, transfer->size, way, transfer->pid, region, transfer->offset);
    else
        snprintf(phrase.text, sizeof phrase.text, "%s of %zu bytes %s pid %d", transfer->noun,
                 transfer->size, way, transfer->pid);
    return phrase;
}

/* The latest region that contains `address`, or NULL. */
static const struct region_event *region_around(const struct check *check, const char *address)
{
    const struct known_region *latest = NULL;
    for (int global = 0; global < 2; global++) {
        BUFFER_EACH (&check->regions[global], struct known_region, known) {
            if (known->is.live && (uintptr_t)address - (uintptr_t)known->is.base < known->is.size &&
                (!latest || known->serial > latest->serial))
                latest = known;
        }
    }
    return latest ? &latest->is : NULL;
}

struct phrase rdmai_describe_address(const struct check *check, enum finding finding,
                                     const char *address)
{
    struct phrase phrase = {""};
    if (check->printed[finding] == PRINTED_MAX)
        return phrase;
    const struct region_event *region = region_around(check, address);
    if (region)
        snprintf(phrase.text, sizeof phrase.text, "%s%s, offset %td",
                 region->global ? "" : "local ", region->label, address - region->base);
    else
        snprintf(phrase.text, sizeof phrase.text, "address %p", (const void *)address);
    return phrase;
}
