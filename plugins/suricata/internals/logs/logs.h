/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Watches each of Suricata's outputs, mends what it can, and tells the appliance which cannot be written. */
#ifndef IDSLB_LOGS_H
#define IDSLB_LOGS_H

#include "internals/internals.h"

/* A failure counts for this long, so that failures which come in bursts make one spell. */
#define FAILURE_SECONDS 2

struct LogFileCtx_;

/* watch.c. The first runs twice a second. */
void report_outputs(void);
time_t steady_seconds(void);
void describe_failure(FILE* report, const char* path, const char* cause);

/* files.c: the outputs that write lines, to a file, a socket or Redis. */
void watch_log(struct LogFileCtx_* file);
void maintain_logs(void);
void describe_failing_logs(FILE* report);

/* folders.c: the outputs that fill a folder. */
void watch_folder(const char* output, const char* folder);
void watch_folder_loggers(void);
void describe_failing_folders(FILE* report);

#endif
