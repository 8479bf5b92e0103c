/* The binding's own refusals, and the stop for a call without a status. */
#include "fortran/binding.h"

#include <stdarg.h>
#include <stdio.h>

/* The module's ERROR STOP, which flushes the program's units and can print a backtrace. */
_Noreturn void rdmai_f_error_stop(void) __attribute__((visibility("hidden")));

void rdmai_f_report(struct call call, rdma_status_t status, const char *format, ...)
{
    struct cause cause;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause.text, sizeof cause.text, format, arguments);
    va_end(arguments);
    rdma_report_error(call.ctx, status, call.name, cause.text);
}

struct cause rdmai_f_cause(struct call call)
{
    const char *message = rdma_last_error(call.ctx);
    const char *name = strstr(message, call.name);
    struct cause cause;
    snprintf(cause.text, sizeof cause.text, "%s",
             name ? name + strlen(call.name) + strlen(": ") : message);
    return cause;
}

/* The whole message, as the handler may have been silent. */
void rdmai_f_stop(const rdma_t *ctx)
{
    fprintf(stderr, "%s (stopping, as the call has no status)\n", rdma_last_error(ctx));
    rdmai_f_error_stop();
}
