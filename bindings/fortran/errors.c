/* Reporting the binding's own refusals, and stopping after an error in a call without a status. */
#include "fortran/binding.h"

#include <stdarg.h>
#include <stdio.h>

/* The module's ERROR STOP, which flushes the program's units and can print a backtrace. */
_Noreturn void rdmai_f_error_stop(void) __attribute__((visibility("hidden")));

static _Thread_local char recorded_cause[400];
static _Thread_local bool is_unreported;

void rdmai_f_record_cause(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(recorded_cause, sizeof recorded_cause, format, arguments);
    va_end(arguments);
    is_unreported = true;
}

const char *rdmai_f_take_cause(void)
{
    const char *cause = is_unreported ? recorded_cause : NULL;
    is_unreported = false;
    return cause;
}

void rdmai_f_fail(rdma_t *ctx, rdma_status_t result, int *status, const char *function,
                  reporter_t report)
{
    const char *cause = rdmai_f_take_cause();
    if (cause) {
        char call[64]; /* the program knows rdma_f_put as rdma_put */
        snprintf(call, sizeof call, "rdma_%s", function + strlen("rdma_f_"));
        result = report(ctx, result, call, cause);
    }
    if (!status) {
        /* The whole message is printed, as the handler may have been silent. */
        fprintf(stderr, "%s (stopping, as the call has no status)\n", rdma_last_error(ctx));
        rdmai_f_error_stop();
    }
    *status = (int)result;
}
