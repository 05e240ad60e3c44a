/* SPDX-License-Identifier: GPL-2.0-only
 *
 * The changes to one dataset, in a file that all of an appliance's processes append to.
 *
 * A change is a line break, + or -, the value as a state file has it, and a semicolon, which a killed writer
 * leaves out. Before the semicolon, a space may bring an addition's JSON or a removal's `feed_time`. Only the
 * last JOURNAL_BYTES are kept.
 *
 * A set with a state file has a record of its last save, under the journal's name and ".saved". It is one
 * line: the journal's size then, the state file's size, and its path. With that, the appliance saves what
 * killed processes have left. */
#ifndef IDSLB_JOURNAL_H
#define IDSLB_JOURNAL_H

#include "internals/internals.h"

#include "datasets.h"

#define JOURNAL_BYTES ((off_t)64 << 20)

struct journal {
    FILE* file;
    int save_record; /* -1 for a set with no state file */
    off_t applied;
    enum DatasetTypes type;
    bool has_json;
    long long feed_time;  /* of the file that the set is only loaded from: a removal holds for that edition */
    pthread_mutex_t lock; /* for the next three */
    FILE* changes;        /* this process's, not yet in the file; NULL if there are none */
    char* text;
    size_t size;
};

bool open_journal(struct journal* journal, int folder, const Dataset* set);
/* Any thread may call this. `value` is an entry of the set's table. */
void note_change(struct journal* journal, char sign, const void* value);
void note_all_entries(struct journal* journal, const Dataset* set);

/* The rest is for the holder of the file's lock. */
bool lock_journal(struct journal* journal, unsigned patience_ms);
void unlock_journal(struct journal* journal);
bool has_news(struct journal* journal); /* needs no lock */
/* Each returns whether there were any. */
bool apply_others_changes(struct journal* journal, Dataset* set);
bool append_own_changes(struct journal* journal);

/* Replaces the set's state file in one step. */
bool save_dataset(const Dataset* set);
void record_save(const struct journal* journal, const Dataset* set);

#endif
