/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Keeps each dataset the same in all of an appliance's processes, and its state file whole. */
#include "internals/logs/logs.h"
#include "internals/sharing/journal.h"
#include "internals/sharing/sharing.h"

#include "datasets-ipv4.h"
#include "datasets-ipv6.h"
#include "datasets-md5.h"
#include "datasets-sha256.h"
#include "datasets-string.h"
#include "detect-datarep.h"
#include "detect-dataset.h"
#include "detect-engine.h"

#define MAX_SETS 64
#define SAVE_SECONDS 10
#define RETRY_SECONDS 2
#define PATIENCE_MS 10000

/* A rule reload can put another Dataset behind the same name. */
static struct shared_set {
    char name[DATASET_NAME_MAX_LEN + 1];
    struct journal journal;
    int (*add)(void* entry, void* value); /* Suricata's own */
    void (*remove)(void* entry);
    bool is_unsaved;
    int save_error;
    char* failing_file; /* NULL unless the set's changes cannot be saved */
    time_t next_save;
} sets[MAX_SETS];
static unsigned set_count;
static int journals = -1; /* their folder */

/* On the threads that only load, copy or destroy sets. */
static _Thread_local bool suppress_journal;

static int add_entry(struct shared_set* set, void* entry, void* value) {
    if (!suppress_journal) note_change(&set->journal, '+', value);
    return set->add(entry, value);
}

static void remove_entry(struct shared_set* set, void* entry) {
    if (!suppress_journal) note_change(&set->journal, '-', entry);
    set->remove(entry);
}

/* A table calls back for each entry that comes or goes, but does not say which table it is. So each set gets
 * functions of its own, numbered in octal. */
// clang-format off
#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define EACH_SET(X) EIGHT(X, 00) EIGHT(X, 01) EIGHT(X, 02) EIGHT(X, 03) \
                    EIGHT(X, 04) EIGHT(X, 05) EIGHT(X, 06) EIGHT(X, 07)
#define DEFINE_HOOKS(n) \
    static int add_##n(void* entry, void* value) { return add_entry(&sets[n], entry, value); } \
    static void remove_##n(void* entry) { remove_entry(&sets[n], entry); }
#define LIST_HOOKS(n) {add_##n, remove_##n},
EACH_SET(DEFINE_HOOKS)
static const struct {
    int (*add)(void*, void*);
    void (*remove)(void*);
} hooks[MAX_SETS] = {EACH_SET(LIST_HOOKS)};
// clang-format on

static void enrol(const Dataset* set, bool from_files_only) {
    if (set == NULL || (set->load[0] != '\0' && set->save[0] == '\0') != from_files_only) return;
    for (unsigned i = 0; i < set_count; ++i) {
        if (strcasecmp(sets[i].name, set->name) == 0 && sets[i].journal.type == set->type) return;
    }
    if (set_count == MAX_SETS) {
        SCLogWarning("changes to the dataset %s stay in this process: only %d are shared", set->name,
                     MAX_SETS);
    } else if (!open_journal(&sets[set_count].journal, journals, set)) {
        SCLogWarning("changes to the dataset %s stay in this process: %s", set->name, strerror(errno));
    } else {
        strlcpy(sets[set_count++].name, set->name, sizeof set->name);
    }
}

static void enrol_from_keywords(const SigMatchData* keyword, bool from_files_only) {
    for (; keyword != NULL; keyword = keyword->is_last ? NULL : keyword + 1) {
        if (keyword->type == DETECT_DATASET)
            enrol(((const DetectDatasetData*)keyword->ctx)->set, from_files_only);
        if (keyword->type == DETECT_DATAREP)
            enrol(((const DetectDatarepData*)keyword->ctx)->set, from_files_only);
    }
}

static void enrol_from_rules(const DetectEngineCtx* engine, bool from_files_only) {
    for (const Signature* rule = engine->sig_list; rule != NULL; rule = rule->next) {
        for (const DetectEngineAppInspectionEngine* part = rule->app_inspect; part != NULL; part = part->next)
            enrol_from_keywords(part->smd, from_files_only);
        for (const DetectEnginePktInspectionEngine* part = rule->pkt_inspect; part != NULL; part = part->next)
            enrol_from_keywords(part->smd, from_files_only);
        for (const DetectEngineFrameInspectionEngine* part = rule->frame_inspect; part != NULL;
             part = part->next)
            enrol_from_keywords(part->smd, from_files_only);
    }
}

/* Suricata keeps its list of sets to itself. Those that are likely to change get their places first. */
static void enrol_all(void) {
    const SCConfNode* configured = SCConfGetNode("datasets");
    DetectEngineCtx* engine = DetectEngineGetCurrent();
    for (int from_files_only = 0; from_files_only < 2; ++from_files_only) {
        for (const SCConfNode* node = configured != NULL ? TAILQ_FIRST(&configured->head) : NULL;
             node != NULL; node = TAILQ_NEXT(node, next))
            enrol(DatasetSearchByName(node->name), from_files_only);
        if (engine != NULL) enrol_from_rules(engine, from_files_only);
    }
    if (engine != NULL) DetectEngineDeReference(&engine);
}

static long long feed_time_of(const Dataset* set) {
    struct stat file;
    if (set->save[0] != '\0' || stat(set->load, &file) != 0) return 0;
    return file.st_mtim.tv_sec * 1000000000LL + file.st_mtim.tv_nsec;
}

static void hook(unsigned index, const Dataset* set) {
    struct shared_set* shared = &sets[index];
    THashConfig* table = &set->hash->config;
    shared->journal.feed_time = feed_time_of(set);
    int (*const add)(void*, void*) = table->DataSet;
    shared->journal.has_json = add == StringJsonSet || add == Md5StrJsonSet || add == Sha256StrJsonSet ||
                               add == IPv4JsonSet || add == IPv6JsonSet;
    shared->journal.applied = 0;
    shared->add = add;
    shared->remove = table->DataFree;
    __atomic_store_n(&table->DataSet, hooks[index].add, __ATOMIC_RELEASE);
    __atomic_store_n(&table->DataFree, hooks[index].remove, __ATOMIC_RELEASE);
}

/* A large set is saved less often, so that saving takes a twentieth of the time at most. */
static void save(struct shared_set* shared, const Dataset* set) {
    const time_t start = time(NULL);
    const int error = save_dataset(set) ? 0 : errno;
    if (error != 0 && error != shared->save_error)
        SCLogError("cannot save the dataset %s to %s: %s", set->name, set->save, strerror(error));
    shared->save_error = error;
    shared->is_unsaved = error != 0;
    shared->next_save =
        time(NULL) + MAX(error != 0 ? RETRY_SECONDS : SAVE_SECONDS, 20 * (time(NULL) - start));
    if (error == 0) record_save(&shared->journal, set);
    /* If only the folder is closed to us, Suricata writes the file in place at exit. */
    const bool is_failing = error != 0 && (error != EACCES || access(set->save, W_OK) != 0);
    free(shared->failing_file);
    shared->failing_file = is_failing ? strdup(set->save) : NULL;
}

void describe_unsaved_datasets(FILE* report) {
    for (unsigned i = 0; i < set_count; ++i) {
        if (sets[i].failing_file != NULL)
            describe_failure(report, sets[i].failing_file, strerror(sets[i].save_error));
    }
}

enum occasion { AT_START, IN_PASSING, AT_EXIT };

static void sync_set(unsigned index, enum occasion occasion) {
    struct shared_set* shared = &sets[index];
    Dataset* set = DatasetSearchByName(shared->name);
    if (set == NULL || set->type != shared->journal.type) return;
    const bool is_new = shared->add == NULL;
    if (set->hash->config.DataSet != hooks[index].add) hook(index, set);
    /* A set that a reload has brought has taken values since before the reload ended. */
    if (is_new && occasion == IN_PASSING && shared->journal.feed_time == 0)
        note_all_entries(&shared->journal, set);
    const bool saves = set->save[0] != '\0' &&
                       (occasion == AT_EXIT || (shared->is_unsaved && time(NULL) >= shared->next_save));
    if (!saves && !has_news(&shared->journal)) return;
    if (!lock_journal(&shared->journal, occasion == IN_PASSING ? 0 : PATIENCE_MS)) return;
    if (shared->journal.applied == 0) { /* a reloaded set lacks this process's own changes too */
        shared->is_unsaved |= append_own_changes(&shared->journal);
        shared->journal.applied = 0;
    }
    shared->is_unsaved |= apply_others_changes(&shared->journal, set); /* their writer may crash */
    shared->is_unsaved |= append_own_changes(&shared->journal);
    if (saves) save(shared, set);
    /* Suricata would now write the file again, in place and with no lock. It may, if the folder is closed
     * to our new file. */
    if (occasion == AT_EXIT && shared->save_error != EACCES) set->save[0] = '\0';
    if (occasion == AT_EXIT && shared->save_error == EACCES && shared->failing_file == NULL)
        record_save(&shared->journal, set);
    unlock_journal(&shared->journal);
}

/* This needs no set, so it can go on during a reload, which may take minutes. */
static void keep_own_changes(struct shared_set* shared) {
    struct journal* journal = &shared->journal;
    if (!has_news(journal) || !lock_journal(journal, 0)) return;
    const off_t applied = journal->applied;
    shared->is_unsaved |= append_own_changes(journal);
    journal->applied = applied; /* other processes' changes may lie before ours */
    unlock_journal(journal);
}

static void sync_all(enum occasion occasion) {
    static uint32_t engine_version;
    if (journals < 0) return;
    suppress_journal = true;
    DatasetLock();
    /* A reload frees the sets that it replaces. */
    if (occasion != IN_PASSING || DetectEngineReloadIsIdle()) {
        if (occasion == AT_START || (occasion == IN_PASSING && DetectEngineGetVersion() != engine_version))
            enrol_all();
        engine_version = DetectEngineGetVersion();
        for (unsigned i = 0; i < set_count; ++i) sync_set(i, occasion);
    } else {
        for (unsigned i = 0; i < set_count; ++i) keep_own_changes(&sets[i]);
    }
    DatasetUnlock();
}

void prepare_datasets(const char* appliance_name) {
    if (!is_multi_process()) return;
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/%s/datasets", IDSLB_RUNTIME_ROOT, appliance_name);
    make_folder(folder);
    allow_writing_in(folder);
    journals = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (journals < 0) FatalError("cannot open %s: %s", folder, strerror(errno));
}

void start_datasets(void) {
    sync_all(AT_START);
}

void sync_datasets(void) {
    sync_all(IN_PASSING);
}

void finish_datasets(void) {
    sync_all(AT_EXIT);
}
