/* SPDX-License-Identifier: GPL-2.0-only
 *
 * What lets several processes work from one suricata.yaml: their logs, folders and datasets. */
#ifndef IDSLB_SHARING_H
#define IDSLB_SHARING_H

#include "internals/internals.h"

#include "conf.h"

/* Whether another process may run beside this one, with the same settings. */
static inline bool is_multi_process(void) {
    const struct idslb_welcome* welcome = idslb_appliance(appliance);
    return welcome->instance_count > 1 || (welcome->flags & IDSLB_SUPERVISED) != 0;
}

static inline bool has_shared_logs(void) {
    return (idslb_appliance(appliance)->flags & IDSLB_SHARED_LOGS) != 0;
}

/* Whether another process may append to this one's files. At a restart, its successor does. */
static inline bool shares_log_files(void) {
    return (idslb_appliance(appliance)->flags & (IDSLB_SHARED_LOGS | IDSLB_SUPERVISED)) != 0;
}

/* outputs.c */
void keep_file_ids_apart(void);
void make_folder(const char* path); /* for the user that Suricata is about to become */

/* pcap_ring.c */
void take_over_pcap_ring(SCConfNode* output, const char* folder);
void prune_pcap_ring(void);

/* datasets.c. The first runs on the main thread, once the rules are loaded. */
void start_datasets(void);
void sync_datasets(void);
void finish_datasets(void);
void describe_unsaved_datasets(FILE* report);

#endif
