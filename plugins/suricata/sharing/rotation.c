/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Notices that a log was rotated. A site's logrotate signals a pid file that no process here has. */
#include "sharing/sharing.h"

#include "output.h"

#define MAX_LOGS 64

static struct watched_log {
    char* path;
    ino_t inode; /* 0 until the file is there */
    unsigned times_missing;
} logs[MAX_LOGS];
static unsigned log_count;

void watch_log(const char* path) {
    if (log_count == MAX_LOGS) return;
    logs[log_count].path = SCStrdup(path);
    if (logs[log_count++].path == NULL) FatalError("out of memory");
}

/* logrotate may be about to make the new file, and would set aside one that we made first. */
static bool was_rotated(struct watched_log* log) {
    struct stat file;
    if (stat(log->path, &file) != 0) return log->inode != 0 && ++log->times_missing == 2;
    const bool is_new = log->inode != 0 && log->inode != file.st_ino;
    *log = (struct watched_log){.path = log->path, .inode = file.st_ino};
    return is_new;
}

void reopen_rotated_logs(void) {
    bool rotated = false;
    for (unsigned i = 0; i < log_count; ++i) rotated |= was_rotated(&logs[i]);
    if (rotated) OutputNotifyFileRotation();
}
