/* Environment variables whose names are nearly those of settings. */
#ifndef RDMAI_JOB_SPELLING_H
#define RDMAI_JOB_SPELLING_H

#include "job/job.h"

/* The setting that NAME or NAME=VALUE was probably meant to be. SETTING_COUNT if it is spelled
 * right, or is none of ours. */
enum setting rdmai_setting_meant(const char *variable);

/* Prints a line for each such variable, once in a job if its contexts allow. Collective. */
rdma_status_t rdmai_report_misspellings(struct job *job);

#endif
