/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Rewrites the yaml's outputs, so that no process spoils what another writes. */
#include "internals/logs/logs.h"
#include "internals/sharing/sharing.h"

#include "output.h"
#include "suricata.h"
#include "util-conf.h"
#include "util-path.h"

#include <sys/file.h>

extern SCInstance suricata;
SC_ATOMIC_EXTERN(unsigned int, g_file_store_id);

/* The outputs that fill a folder. */
static const struct known_output {
    const char* name;
    const char* folder_key;
    const char* standard;
} known_outputs[] = {
    {"file-store", "dir", "filestore"},
    {"pcap-log", "dir", ""},
    {"tls-store", "certs-log-dir", ""},
};

static void place_under(char path[PATH_MAX], const char* folder, const char* name) {
    const int size = name[0] == '/'    ? snprintf(path, PATH_MAX, "%s", name)
                     : name[0] == '\0' ? snprintf(path, PATH_MAX, "%s", folder)
                                       : snprintf(path, PATH_MAX, "%s/%s", folder, name);
    if (size >= PATH_MAX) FatalError("the path of %s is too long", name);
}

void make_folder(const char* path) {
    if (mkdir(path, 0755) == 0 && suricata.do_setuid && lchown(path, suricata.userid, suricata.groupid) != 0)
        SCLogWarning("cannot give %s to Suricata's user: %s", path, strerror(errno));
}

/* An absolute name would be the same file in every instance. Move it into this one's log folder. */
static void make_relative(SCConfNode* output, const char* key) {
    const char* given = SCConfNodeLookupChildValue(output, key);
    if (given == NULL || given[0] != '/' || strncmp(given, "/dev/", 5) == 0) return;
    const char* name = strrchr(given, '/') + 1;
    SCLogNotice("%s is moved into this instance's log folder. To keep it, set suricata.logs = \"shared\"",
                given);
    set_child(output, key, name[0] != '\0' ? name : output->name);
}

static void unlock_folder(void* lock) {
    close(*(int*)lock);
}

/* Suricata gives up on a file-store if another process makes one of its folders first. */
static void take_turn_in(const char* folder) {
    static int lock = -1;
    if (lock >= 0) return;
    lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (int tries = 500; lock >= 0 && tries != 0 && flock(lock, LOCK_EX | LOCK_NB) != 0; --tries)
        usleep(10 * 1000);
    SCRegisterOnLoggingReady(unlock_folder, &lock);
}

static void arrange_folder(SCConfNode* output, const struct known_output* known) {
    if (is_multi_process() && !has_shared_logs()) make_relative(output, known->folder_key);
    const char* given = SCConfNodeLookupChildValue(output, known->folder_key);
    char folder[PATH_MAX];
    place_under(folder, SCConfigGetLogDirectory(), given != NULL ? given : known->standard);
    set_child(output, known->folder_key, folder);
    make_folder(folder);
    allow_writing_in(folder);
    watch_folder(output->name, folder);
    if (!is_multi_process()) return;
    if (strcmp(output->name, "file-store") == 0) take_turn_in(SCConfigGetLogDirectory());
    if (strcmp(output->name, "pcap-log") == 0) take_over_pcap_ring(output, folder);
}

/* The kernel keeps each write to a file in append mode in one piece, so a line must be one write. */
static void share_log(SCConfNode* output) {
    set_child(output, "append", "yes");
    set_child(output, "buffer-size", "0");
}

static void arrange(SCConfNode* output) {
    const struct known_output* known = NULL;
    for (size_t i = 0; i < ARRAY_SIZE(known_outputs); ++i) {
        if (strcmp(known_outputs[i].name, output->name) == 0) known = &known_outputs[i];
    }
    const char* type = SCConfNodeLookupChildValue(output, "filetype");
    if (type != NULL && strcmp(type, "regular") != 0 && strcmp(type, "file") != 0) return;
    if (is_multi_process() && !has_shared_logs()) make_relative(output, "filename");
    if (known != NULL) {
        arrange_folder(output, known);
    } else if (shares_log_files()) {
        share_log(output);
    }
}

void arrange_outputs(void) {
    SCConfNode* outputs = SCConfGetNode("outputs");
    if (outputs == NULL) return;
    SCConfNode* entry = NULL;
    TAILQ_FOREACH(entry, &outputs->head, next) {
        SCConfNode* output = TAILQ_FIRST(&entry->head);
        if (output != NULL && SCConfNodeChildValueIsTrue(output, "enabled")) arrange(output);
    }
}

/* A file's id names its temporary file. No two running processes have the same first slot. */
void keep_file_ids_apart(void) {
    const unsigned range = 1U << 24;
    const unsigned first = idslb_appliance(appliance)->seats[0] * range + 1;
    if (SC_ATOMIC_GET(g_file_store_id) - first >= range - range / 16) SC_ATOMIC_SET(g_file_store_id, first);
}
