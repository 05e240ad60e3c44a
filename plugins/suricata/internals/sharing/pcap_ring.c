/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Holds pcap-log to its max-files. Suricata would count only the files that this process knows of,
 * and delete one that another is still writing. */
#include "internals/sharing/sharing.h"

#include "util-byte.h"

#include <glob.h>

static char* pattern; /* NULL without max-files */
static size_t max_files;

struct capture_file {
    const char* path;
    struct timespec changed;
};

static void write_as_pattern(FILE* out, const char* text, bool has_fields) {
    for (; *text != '\0'; ++text) {
        if (has_fields && text[0] == '%' && text[1] != '\0') {
            fputs("[0-9]*", out);
            ++text;
        } else {
            fprintf(out, strchr("*?[\\", *text) != NULL ? "\\%c" : "%c", *text);
        }
    }
}

void take_over_pcap_ring(SCConfNode* output, const char* folder) {
    const char* mode = SCConfNodeLookupChildValue(output, "mode");
    const bool for_each_thread = mode != NULL && strcasecmp(mode, "multi") == 0;
    const char* given = SCConfNodeLookupChildValue(output, "filename");
    char name[PATH_MAX];
    snprintf(name, sizeof name, "%s", given != NULL ? given : "pcaplog");
    /* Two processes can start a file in the same second. */
    if (for_each_thread && strstr(name, "%t") == NULL) strlcat(name, ".%t", sizeof name);
    set_child(output, "filename", name);
    set_child(output, "ts-format", "usec");

    SCConfNode* limit = SCConfNodeLookupChild(output, "max-files");
    uint32_t files = 0;
    if (limit == NULL || limit->val == NULL || StringParseUint32(&files, 10, 0, limit->val) <= 0 ||
        files == 0)
        return; /* Suricata says what is wrong with it */
    TAILQ_REMOVE(&output->head, limit, next);
    SCConfNodeFree(limit);
    const struct idslb_welcome* welcome = idslb_appliance(appliance);
    const size_t instances = (welcome->flags & IDSLB_SHARED_LOGS) != 0 ? welcome->instance_count : 1;
    max_files = files * (for_each_thread ? instances * welcome->thread_count : 1);

    size_t size = 0;
    FILE* out = open_memstream(&pattern, &size);
    if (out == NULL) FatalError("out of memory");
    write_as_pattern(out, folder, false);
    fputc('/', out);
    write_as_pattern(out, name, for_each_thread);
    fputs(for_each_thread ? "*" : ".[0-9]*", out);
    fclose(out);
}

/* The kernel grants no lease on a file that is open for writing. */
static bool is_being_written(const char* path) {
    const int file = open(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    if (file < 0) return false;
    fcntl(file, F_SETSIG, SIGURG); /* the default for a broken lease would end the process */
    const bool refused = fcntl(file, F_SETLEASE, F_RDLCK) != 0 && errno == EAGAIN;
    close(file);
    return refused;
}

static int oldest_first(const void* one, const void* other) {
    const struct timespec* left = &((const struct capture_file*)one)->changed;
    const struct timespec* right = &((const struct capture_file*)other)->changed;
    if (left->tv_sec != right->tv_sec) return left->tv_sec < right->tv_sec ? -1 : 1;
    return (left->tv_nsec > right->tv_nsec) - (left->tv_nsec < right->tv_nsec);
}

static void delete_oldest(const glob_t* found) {
    struct capture_file* files = SCCalloc(found->gl_pathc, sizeof *files);
    if (files == NULL) return;
    size_t count = 0;
    for (size_t i = 0; i < found->gl_pathc; ++i) {
        struct stat file;
        if (lstat(found->gl_pathv[i], &file) == 0 && S_ISREG(file.st_mode))
            files[count++] = (struct capture_file){found->gl_pathv[i], file.st_mtim};
    }
    qsort(files, count, sizeof *files, oldest_first);
    /* Another process may delete the same files meanwhile, which counts as well. */
    for (size_t i = 0, left = count; i < count && left > max_files; ++i) {
        if (is_being_written(files[i].path)) continue;
        unlink(files[i].path);
        --left;
    }
    SCFree(files);
}

void prune_pcap_ring(void) {
    if (pattern == NULL) return;
    glob_t found = {0};
    if (glob(pattern, 0, NULL, &found) == 0 && found.gl_pathc > max_files) delete_oldest(&found);
    globfree(&found);
}
