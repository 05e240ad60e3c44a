/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Stands between Suricata's loggers and each log, to see whether a line was written. It also does the
 * reopening: Suricata closes the old file first, and gives up for good if it cannot open the new one. */
#include "internals/logs/logs.h"
#include "internals/sharing/sharing.h"

#include "util-logopenfile.h"

#include <poll.h>
#include <stdio_ext.h>
#include <sys/statvfs.h>
#include <sys/un.h>

struct watched_log {
    LogFileCtx* file;
    struct watched_log* next;
    int (*write)(const char*, int, LogFileCtx*); /* Suricata's own */
    void (*flush)(LogFileCtx*);
    int reported_error; /* the upkeep thread's alone, like the next two */
    unsigned times_missing;
    time_t next_try;

    pthread_mutex_t lock; /* for the file and the rest: Suricata takes none for a thread's own file */
    int open_error;
    int write_error;
    time_t failed_at;
    bool has_written_since;
    bool may_end_in_mid_line;
};

/* The main thread adds to these until the upkeep thread starts, which then has them alone. */
static struct watched_log* logs;

/* Only a plugin's type of file uses this field, and those are not watched. */
static struct watched_log* watcher_of(const LogFileCtx* file) {
    return file->filetype.thread_data;
}

static void note_write_error(struct watched_log* log, int error) {
    log->write_error = error != 0 ? error : EIO;
    log->failed_at = steady_seconds();
    log->has_written_since = false;
    log->may_end_in_mid_line = log->file->is_regular;
}

/* Suricata's descriptor is only for writing. */
static bool ends_in_mid_line(int descriptor) {
    struct stat file;
    if (fstat(descriptor, &file) != 0 || !S_ISREG(file.st_mode) || file.st_size == 0) return false;
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    const int reader = open(path, O_RDONLY | O_CLOEXEC);
    if (reader < 0) return false;
    char last = '\n';
    const bool is_cut = pread(reader, &last, 1, file.st_size - 1) == 1 && last != '\n';
    close(reader);
    return is_cut;
}

/* A line that a full disk has cut short would spoil the next one too. */
static void end_cut_line(struct watched_log* log) {
    FILE* stream = log->file->fp;
    if (stream == NULL) return;
    /* A thread's own file can fail before it is watched. */
    const bool has_failed = log->file->is_regular && ferror(stream) != 0;
    if (!log->may_end_in_mid_line && !has_failed) return;
    log->may_end_in_mid_line = ends_in_mid_line(fileno(stream)) && write(fileno(stream), "\n", 1) != 1;
}

/* Lines go on to the old file until the new one is open. */
static void reopen(struct watched_log* log) {
    LogFileCtx* file = log->file;
    FILE* old = file->fp;
    file->rotation_flag = 0;
    file->rotate_time = time(NULL) + (time_t)file->rotate_interval;
    file->fp = NULL;
    if (SCConfLogReopen(file) != 0) {
        log->open_error = errno != 0 ? errno : EIO;
        file->fp = old;
        return;
    }
    log->open_error = 0;
    if (old != NULL && fclose(old) != 0) note_write_error(log, errno);
}

static bool is_due_for_rotation(const LogFileCtx* file) {
    if (!file->is_regular) return false;
    if (file->rotation_flag != 0) return true;
    return (file->flags & LOGFILE_ROTATE_INTERVAL) != 0 && time(NULL) >= file->rotate_time;
}

static int write_line(const char* line, int size, LogFileCtx* file) {
    struct watched_log* log = watcher_of(file);
    pthread_mutex_lock(&log->lock);
    if (is_due_for_rotation(file)) reopen(log);
    end_cut_line(log);
    errno = 0;
    const int result = log->write(line, size, file);
    if (file->fp == NULL) {
        if (log->open_error == 0) log->open_error = file->is_sock ? ENOTCONN : EBADF;
    } else if (file->is_sock ? result != 0 : ferror(file->fp) != 0) {
        note_write_error(log, errno);
    } else if (__fpending(file->fp) == 0) { /* a line in a buffer proves nothing */
        log->has_written_since = true;
    }
    pthread_mutex_unlock(&log->lock);
    return result;
}

static void flush_lines(LogFileCtx* file) {
    struct watched_log* log = watcher_of(file);
    pthread_mutex_lock(&log->lock);
    if (file->fp != NULL) {
        clearerr(file->fp);
        log->flush(file);
        if (ferror(file->fp) != 0) note_write_error(log, errno);
    }
    pthread_mutex_unlock(&log->lock);
}

static bool is_redis(const LogFileCtx* file) {
    return file->type == LOGFILE_TYPE_REDIS;
}

void watch_log(LogFileCtx* file) {
    if (!file->is_regular && !file->is_sock && !is_redis(file)) return;
    struct watched_log* log = SCCalloc(1, sizeof *log);
    if (log == NULL) FatalError("out of memory");
    *log = (struct watched_log){.file = file,
                                .next = logs,
                                .write = file->Write,
                                .flush = file->Flush,
                                .lock = PTHREAD_MUTEX_INITIALIZER};
    logs = log;
    if (file->threaded || is_redis(file)) return;
    /* Suricata takes us for a live capture, in which it drops what a socket's reader is not ready for. */
    if ((idslb_appliance(appliance)->flags & IDSLB_REPLAY) != 0) file->send_flags &= ~MSG_DONTWAIT;
    file->filetype.thread_data = log;
    __atomic_store_n(&file->Flush, flush_lines, __ATOMIC_RELEASE);
    __atomic_store_n(&file->Write, write_line, __ATOMIC_RELEASE);
}

/* Each thread opens its own file as it starts. */
static void watch_files_of_threads(LogThreadedFileCtx* threads) {
    SCMutexLock(&threads->mutex);
    for (uint32_t i = 0; i < threads->ht->array_size; ++i) {
        for (const HashTableBucket* bucket = threads->ht->array[i]; bucket != NULL; bucket = bucket->next) {
            const ThreadLogFileHashEntry* entry = bucket->data;
            if (entry->isopen && watcher_of(entry->ctx) == NULL) watch_log(entry->ctx);
        }
    }
    SCMutexUnlock(&threads->mutex);
}

/* A site's logrotate signals a pid file that no process here has, so we look for ourselves. */
static bool was_rotated(struct watched_log* log, int descriptor) {
    struct stat ours;
    if (fstat(descriptor, &ours) != 0 || !S_ISREG(ours.st_mode)) return false;
    const char* path = log->file->filename;
    /* A name with a time changes by itself. */
    const bool follows_name = shares_log_files() && strchr(path, '%') == NULL;
    if (!follows_name && ours.st_nlink != 0) return false;
    struct stat named;
    /* logrotate may be about to make the new file, and would set aside one that we made first. */
    if (stat(path, &named) != 0) return ++log->times_missing >= 2;
    log->times_missing = 0;
    return named.st_ino != ours.st_ino || named.st_dev != ours.st_dev;
}

/* Suricata connects only when it has a line to send, and does not keep the cause of a failure. */
static void reconnect(struct watched_log* log) {
    LogFileCtx* file = log->file;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    strlcpy(address.sun_path, file->filename, sizeof address.sun_path);
    const int descriptor = socket(AF_UNIX, file->sock_type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    const bool is_connected = descriptor >= 0 &&
                              connect(descriptor, (const struct sockaddr*)&address, sizeof address) == 0 &&
                              fcntl(descriptor, F_SETFL, 0) == 0;
    if (is_connected) file->fp = fdopen(descriptor, "w");
    log->open_error = file->fp == NULL ? errno : 0;
    if (file->fp == NULL && descriptor >= 0) close(descriptor);
}

static void keep_open(struct watched_log* log) {
    LogFileCtx* file = log->file;
    if (file->is_sock && file->fp != NULL) log->open_error = 0;
    const time_t now = steady_seconds();
    if (log->open_error != 0 && now < log->next_try) return;
    log->next_try = now + 1;
    if (file->is_sock) {
        if (file->fp == NULL) reconnect(log);
    } else if (file->fp == NULL || log->open_error != 0 || was_rotated(log, fileno(file->fp))) {
        log->times_missing = 0;
        reopen(log);
    }
}

enum room { ROOM_UNKNOWN, NO_ROOM, ROOM_FOR_ROOT, ROOM };

static enum room room_for(int descriptor) {
    struct stat file;
    struct statvfs disk;
    if (fstat(descriptor, &file) != 0 || !S_ISREG(file.st_mode)) return ROOM_UNKNOWN;
    if (fstatvfs(descriptor, &disk) != 0 || disk.f_blocks == 0) return ROOM_UNKNOWN;
    if (disk.f_bavail != 0) return ROOM;
    return disk.f_bfree != 0 && geteuid() == 0 ? ROOM_FOR_ROOT : NO_ROOM;
}

/* On a quiet link, no line may come to show that. */
static bool would_write_again(const struct watched_log* log) {
    struct pollfd reader = {.fd = fileno(log->file->fp), .events = POLLOUT};
    if (log->file->is_sock) return poll(&reader, 1, 0) == 1 && reader.revents == POLLOUT;
    return log->write_error == ENOSPC && room_for(reader.fd) == ROOM;
}

static int find_error(struct watched_log* log) {
    if (log->open_error != 0 || log->file->fp == NULL) return log->open_error;
    if (log->write_error != 0 && steady_seconds() - log->failed_at > FAILURE_SECONDS &&
        (log->has_written_since || would_write_again(log)))
        log->write_error = 0;
    if (log->write_error != 0) return log->write_error;
    return room_for(fileno(log->file->fp)) == NO_ROOM ? ENOSPC : 0;
}

/* Suricata writes to Redis by no function that we can replace, so only the connection shows. */
static void look_at_redis(struct watched_log* log) {
#ifdef HAVE_LIBHIREDIS
    LogFileCtx* file = log->file;
    if (SCMutexTrylock(&file->fp_mutex) != 0) return;
    const SCLogRedisContext* redis = file->redis;
    bool is_cut = redis->sync == NULL;
#if HAVE_LIBEVENT
    /* This kind connects with its first line. */
    if (file->redis_setup.is_async)
        is_cut = !redis->connected && (redis->tried != 0 || redis->ev_base != NULL);
#endif
    log->reported_error = is_cut ? ENOTCONN : 0;
    SCMutexUnlock(&file->fp_mutex);
#else
    (void)log;
#endif
}

/* A writer can hold the lock for as long as a reader likes, and the upkeep thread has other work. */
static bool lock_soon(struct watched_log* log) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_nsec += 10L * 1000 * 1000;
    deadline.tv_sec += deadline.tv_nsec / 1000000000;
    deadline.tv_nsec %= 1000000000;
    return pthread_mutex_timedlock(&log->lock, &deadline) == 0;
}

void maintain_logs(void) {
    for (struct watched_log* log = logs; log != NULL; log = log->next) {
        if (is_redis(log->file)) {
            look_at_redis(log);
        } else if (log->file->threaded) {
            watch_files_of_threads(log->file->threads);
        } else if (lock_soon(log)) {
            keep_open(log);
            end_cut_line(log);
            log->reported_error = find_error(log);
            pthread_mutex_unlock(&log->lock);
        }
    }
}

void describe_failing_logs(FILE* report) {
    for (const struct watched_log* log = logs; log != NULL; log = log->next) {
        const int error = log->reported_error;
        if (error == 0) continue;
#ifdef HAVE_LIBHIREDIS
        if (is_redis(log->file)) {
            fprintf(report, "cannot write to Redis at %s: it is not connected\n",
                    log->file->redis_setup.server);
            continue;
        }
#endif
        describe_failure(report, log->file->filename,
                         error == EAGAIN ? "its reader does not keep up" : strerror(error));
    }
}
