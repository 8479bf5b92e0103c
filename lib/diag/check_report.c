/* The words of RDMA_CHECK's reports. They bypass the error handler, as no call has failed. */
#include "diag/diag.h"
#include "diag/trace.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

/* Of each kind. A mistake in a loop would otherwise fill a disk. */
#define PRINTED_MAX 10

void rdmai_check_report(struct diag *diag, enum finding finding, const char *format, ...)
{
    const struct job *job = &diag->ctx->job;
    const bool warns = finding >= FOUND_OVERLAP;
    diag->stats.value[warns ? RDMA_STAT_CHECK_WARNINGS : RDMA_STAT_CHECK_ERRORS]++;
    if (diag->check.printed[finding] == PRINTED_MAX)
        return;

    char preamble[100];
    char cause[CAUSE_MAX];
    char message[MESSAGE_MAX];
    snprintf(preamble, sizeof preamble,
             "RDMA_CHECK %s in superstep %" PRIu64 "%s: ", warns ? "warning" : "error",
             diag->ctx->queue.superstep,
             ++diag->check.printed[finding] == PRINTED_MAX ? " (more of its kind are not shown)"
                                                           : "");
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    rdmai_compose(message, job->pid, diag->call, preamble, cause);
    if (diag->track)
        rdmai_trace_mark(diag->track, "check", message, true);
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

struct phrase rdmai_describe_transfer(const struct noted *noted)
{
    static const char *const kinds[] = {
        [TRANSFER_PUT] = "a put",         [TRANSFER_PUT_COPY] = "a put",
        [TRANSFER_GET] = "a get",         [TRANSFER_ACCUMULATE] = "an accumulate",
        [TRANSFER_MESSAGE] = "a message",
    };
    struct phrase phrase;
    const int length =
        snprintf(phrase.text, sizeof phrase.text, "%s of %zu bytes %s pid %d", kinds[noted->kind],
                 noted->size, noted->kind == TRANSFER_GET ? "from" : "to", noted->pid);
    if (noted->region)
        snprintf(phrase.text + length, sizeof phrase.text - (size_t)length, " (%s, offset %zu)",
                 rdmai_label(noted->region).text, noted->offset);
    return phrase;
}

struct phrase rdmai_describe_address(rdma_t *ctx, const char *address)
{
    struct phrase phrase;
    const struct region *region = rdmai_slots_find(&ctx->slots, address);
    if (region)
        snprintf(phrase.text, sizeof phrase.text, "%s%s, offset %zu",
                 region->slot & SLOT_GLOBAL ? "" : "local ", rdmai_label(region).text,
                 (size_t)((uintptr_t)address - region->span.start));
    else
        snprintf(phrase.text, sizeof phrase.text, "address %p", (const void *)address);
    return phrase;
}
