/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Finds the outputs as Suricata sets them up, and reports those that fail. */
#include "internals/logs/logs.h"
#include "internals/sharing/sharing.h"

#include "output.h"

/* Where an output's own data has its log file. */
enum log_place { NO_LOG, IS_LOG, STARTS_WITH_LOG };

static struct output_kind {
    const char* name;
    enum log_place place;
    OutputInitFunc set_up; /* Suricata's own */
} kinds[] = {
    {.name = "eve-log", .place = STARTS_WITH_LOG},
    {.name = "fast", .place = IS_LOG},
    {.name = "alert-debug", .place = IS_LOG},
    {.name = "stats", .place = STARTS_WITH_LOG},
    {.name = "http-log", .place = STARTS_WITH_LOG},
    {.name = "tls-log", .place = STARTS_WITH_LOG},
    {.name = "tcp-data", .place = STARTS_WITH_LOG},
    {.name = "http-body-data", .place = STARTS_WITH_LOG},
    {.name = "pcap-log", .place = NO_LOG},
    {.name = "file-store", .place = NO_LOG},
    {.name = "syslog", .place = NO_LOG},
    {.name = "lua", .place = NO_LOG},
};

/* Suricata runs on without an output that it could not set up, and never tries it again. */
static char* set_up_failures;
static size_t set_up_failures_size;

time_t steady_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec;
}

/* Suricata may know its log folder by a link, which means nothing to an operator. */
static void print_path(FILE* report, const char* path) {
    const char* name = strrchr(path, '/');
    char* folder = name != NULL ? strndup(path, name - path) : NULL;
    char resolved[PATH_MAX];
    if (folder != NULL && realpath(folder, resolved) != NULL) {
        fprintf(report, "%s%s", resolved, name);
    } else {
        fputs(path, report);
    }
    free(folder);
}

void describe_failure(FILE* report, const char* path, const char* cause) {
    fputs("cannot write ", report);
    print_path(report, path);
    fprintf(report, ": %s\n", cause);
}

static void note_set_up_failure(const SCConfNode* output, int error) {
    static FILE* text;
    if (text == NULL) text = open_memstream(&set_up_failures, &set_up_failures_size);
    if (text == NULL) FatalError("out of memory");
    const char* path = SCConfNodeLookupChildValue(output, "dir");
    if (path == NULL) path = SCConfNodeLookupChildValue(output, "filename");
    fprintf(text, "runs without the output %s", output->name);
    if (path != NULL) fprintf(text, " (%s)", path);
    fprintf(text, ": %s. Mend that, and run: idslbctl restart-workers\n",
            error != 0 ? strerror(error) : "its console log says why");
    fflush(text);
}

static OutputInitResult set_up_output(SCConfNode* output) {
    const struct output_kind* kind = kinds;
    while (strcmp(kind->name, output->name) != 0) ++kind;
    errno = 0;
    const OutputInitResult result = kind->set_up(output);
    if (!result.ok) note_set_up_failure(output, errno);
    if (!result.ok || result.ctx == NULL) return result;
    if (kind->place == IS_LOG) watch_log(result.ctx->data);
    if (kind->place == STARTS_WITH_LOG) watch_log(*(struct LogFileCtx_**)result.ctx->data);
    return result;
}

void watch_outputs(void) {
    for (size_t i = 0; i < ARRAY_SIZE(kinds); ++i) {
        OutputModule* module = OutputGetModuleByConfName(kinds[i].name);
        if (module == NULL || module->InitFunc == NULL) continue;
        kinds[i].set_up = module->InitFunc;
        module->InitFunc = set_up_output;
    }
    watch_folder_loggers();
}

void report_outputs(void) {
    static char* reported;
    char* text = NULL;
    size_t size = 0;
    FILE* report = open_memstream(&text, &size);
    if (report == NULL) return;
    if (set_up_failures != NULL) fputs(set_up_failures, report);
    describe_failing_logs(report);
    describe_failing_folders(report);
    describe_unsaved_datasets(report);
    if (fclose(report) != 0 || strcmp(text, reported != NULL ? reported : "") == 0) {
        free(text);
        return;
    }
    idslb_report_text(appliance, IDSLB_FAILING_OUTPUTS, text, size);
    free(reported);
    reported = text;
}
