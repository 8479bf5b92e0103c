#include "job/report.h"

#include "job/wait.h"
#include "mpi/abort.h"

#include <stdio.h>
#include <stdlib.h>

static _Thread_local char message_alone[MESSAGE_MAX];
static _Thread_local size_t cause_at;

/* A cause can quote the user's settings and MPI's text; neither may break or forge a line. */
size_t rdmai_compose(char message[MESSAGE_MAX], int pid, const char *call, const char *preamble,
                     const char *cause)
{
    char who[16] = "";
    char line[MESSAGE_MAX]; /* the cause may be a part of `message` */
    if (pid >= 0)
        snprintf(who, sizeof who, "[%d]", pid);
    snprintf(line, sizeof line, "rdma%s: %s: ", who, call);
    const size_t start = strlen(line);
    snprintf(line + start, sizeof line - start, "%s%s", preamble, cause);
    memcpy(message, line, strlen(line) + 1);
    for (char *at = message; *at; at++) {
        if ((unsigned char)*at < ' ' || *at == '\x7f')
            *at = ' ';
    }
    return start;
}

void rdmai_handle_by_default(int choice, const char *message)
{
    if (choice == ON_ERROR_SILENT)
        return;
    char line[MESSAGE_MAX + 1];
    snprintf(line, sizeof line, "%s\n", message);
    fputs(line, stderr); /* in one write, so that the processes' lines do not mix */
    if (choice == ON_ERROR_ABORT)
        rdmai_end_job(EXIT_FAILURE);
}

void rdmai_print(int choice, int pid, const char *call, const char *preamble, const char *cause)
{
    char message[MESSAGE_MAX];
    rdmai_compose(message, pid, call, preamble, cause);
    rdmai_handle_by_default(choice, message);
}

void rdmai_advise(const struct job *job, const char *call, const char *preamble, const char *cause)
{
    if (job_choice(job, SETTING_ON_ERROR) != ON_ERROR_SILENT)
        rdmai_print(ON_ERROR_PRINT, job->pid, call, preamble, cause);
}

void rdmai_keep_alone(int pid, const char *call, const char *cause)
{
    cause_at = rdmai_compose(message_alone, pid, call, "", cause);
}

rdma_status_t rdmai_report_alone(int pid, const char *call, rdma_status_t status, const char *cause)
{
    struct settings settings;
    rdmai_settings_read(&settings, NULL, 0);
    rdmai_keep_alone(pid, call, cause);
    rdmai_handle_by_default((int)settings.value[SETTING_ON_ERROR], message_alone);
    return status;
}

rdma_status_t rdmai_report_to(rdma_error_handler_t handler, void *data, int pid, const char *call,
                              rdma_status_t status, const char *cause)
{
    status = public_status(status);
    if (!handler)
        return rdmai_report_alone(pid, call, status, cause);
    rdmai_keep_alone(pid, call, cause);
    handler(status, message_alone, data);
    return status;
}

const char *rdmai_message_alone(void)
{
    return message_alone;
}

const char *rdmai_cause_alone(void)
{
    return message_alone + cause_at;
}

_Atomic double rdmai_noted_error_time;

void rdmai_note_error(rdma_status_t status)
{
    if (is_final(status) || status == RDMA_ERR_MISMATCH)
        rdmai_noted_error_time = rdmai_seconds();
}
