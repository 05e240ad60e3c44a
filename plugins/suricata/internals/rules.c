/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Counts and lists rules, and reloads them on the appliance's order. Suricata's own socket may be off, and
 * refuses a reload after -s or -S. */

#include "internals/internals.h"

#include "detect-engine.h"
#include "suricata.h"

/* Every tenant that a rule was ever read for. Suricata's own list of engines is private. */
static struct {
    pthread_mutex_t lock;
    uint32_t* ids;
    size_t count;
} known = {.lock = PTHREAD_MUTEX_INITIALIZER};

void note_tenant(uint32_t id) {
    pthread_mutex_lock(&known.lock);
    size_t place = 0;
    while (place < known.count && known.ids[place] != id) ++place;
    if (place == known.count) {
        known.ids = SCRealloc(known.ids, ++known.count * sizeof id);
        if (known.ids == NULL) FatalError("out of memory");
        known.ids[place] = id;
    }
    pthread_mutex_unlock(&known.lock);
}

static bool get_tenant(size_t place, uint32_t* id) {
    pthread_mutex_lock(&known.lock);
    const bool is_there = place < known.count;
    if (is_there) *id = known.ids[place];
    pthread_mutex_unlock(&known.lock);
    return is_there;
}

typedef void engine_visitor(const DetectEngineCtx* engine, void* context);

static void visit_engines(engine_visitor* visit, void* context) {
    DetectEngineCtx* engine = DetectEngineGetCurrent();
    if (engine == NULL) return;
    visit(engine, context);
    DetectEngineDeReference(&engine);
    uint32_t id = 0;
    for (size_t place = 0; get_tenant(place, &id); ++place) {
        engine = DetectEngineGetByTenantId(id);
        if (engine == NULL) continue;
        visit(engine, context);
        DetectEngineDeReference(&engine);
    }
}

static void add_counts(const DetectEngineCtx* engine, void* context) {
    struct idslb_report* report = context;
    report->rules_loaded += (uint32_t)engine->sig_stat.good_sigs_total;
    report->rules_failed += (uint32_t)engine->sig_stat.bad_sigs_total;
}

void count_rules(struct idslb_report* report) {
    visit_engines(add_counts, report);
}

static uint32_t listed_version = UINT32_MAX;

struct rule_list {
    FILE* out;
    struct idslb_report counts;
    int unlisted;
    int unread_files;
};

static void print_rules(const DetectEngineCtx* engine, void* context) {
    struct rule_list* list = context;
    for (const Signature* rule = engine->sig_list; rule != NULL; rule = rule->next)
        fprintf(list->out, "loaded\t%u\n", rule->id);
    add_counts(engine, &list->counts);
    list->unlisted += engine->sig_stat.bad_sigs_total;
    list->unread_files += engine->sig_stat.bad_files;
    const SigString* failed = NULL;
    TAILQ_FOREACH(failed, &engine->sig_stat.failed_sigs, next) {
        fprintf(list->out, "failed\t%s:%d\t%s\n", failed->filename, failed->line, failed->sig_str);
        --list->unlisted;
    }
}

static void send_rule_list(void) {
    char* text = NULL;
    size_t size = 0;
    struct rule_list list = {.out = open_memstream(&text, &size)};
    if (list.out == NULL) return;
    visit_engines(print_rules, &list);
    fprintf(list.out, "unlisted\t%d\nunread_files\t%d\ncounts\t%u\t%u\n", MAX(list.unlisted, 0),
            list.unread_files, list.counts.rules_loaded, list.counts.rules_failed);
    if (fclose(list.out) == 0) idslb_report_text(appliance, IDSLB_RULE_LIST, text, size);
    free(text);
}

void list_rules(void) {
    const uint32_t version = DetectEngineGetVersion();
    if (version == listed_version) return;
    send_rule_list();
    __atomic_store_n(&listed_version, version, __ATOMIC_RELEASE);
}

/* Without multi-detect.default, only the tenants have rules. */
static bool has_rules_of_its_own(void) {
    DetectEngineCtx* engine = DetectEngineGetCurrent();
    if (engine == NULL) return true;
    const bool is_stub = engine->type == DETECT_ENGINE_TYPE_MT_STUB;
    DetectEngineDeReference(&engine);
    return !is_stub;
}

static bool is_stopping(void) {
    return __atomic_load_n(&suricata_ctl_flags, __ATOMIC_RELAXED) != 0;
}

static void pause_briefly(void) {
    usleep(2000);
}

/* Suricata's main thread does the work. */
static bool reload_own_rules(void) {
    while (!DetectEngineReloadIsIdle() && !is_stopping()) pause_briefly();
    const uint32_t version = DetectEngineGetVersion();
    while (!is_stopping() && DetectEngineReloadStart() != 0) pause_briefly();
    while (!DetectEngineReloadIsIdle() && !is_stopping()) pause_briefly();
    return DetectEngineGetVersion() != version;
}

/* Suricata's own reload leaves them out, and its function for all of them can deadlock with a loader. */
static bool reload_tenants(void) {
    static int reloads = 1 << 30; /* it names a place in the config, and the socket's reloads count from 1 */
    bool are_reloaded = true;
    uint32_t id = 0;
    for (size_t place = 0; !is_stopping() && get_tenant(place, &id); ++place) {
        const int result = DetectEngineReloadTenantBlocking(id, NULL, reloads++);
        const bool was_removed = result == -ENOENT;
        if (result != 0 && !was_removed) are_reloaded = false;
    }
    /* Those that did reload are put to use, whatever became of the others. That fails only while there is no
     * selector, and then no tenant is in use. */
    if (!is_stopping()) DetectEngineMTApply();
    return are_reloaded;
}

/* It has a thread of its own. A change of tenants holds Suricata's lock on its engines while it waits for
 * every worker, so no worker may ask for an engine. */
static struct {
    pthread_t thread;
    bool is_started;
    bool is_done;
    bool has_succeeded;
    struct idslb_report counts;
} reload;

static void* run_reload(void* unused) {
    bool has_succeeded = !has_rules_of_its_own() || reload_own_rules();
    if (has_succeeded && !is_stopping() && DetectEngineMultiTenantEnabled()) has_succeeded = reload_tenants();
    /* The list goes first, so that health knows of failed rules when the reload is answered. */
    while (!is_stopping() && __atomic_load_n(&listed_version, __ATOMIC_ACQUIRE) != DetectEngineGetVersion())
        pause_briefly();
    reload.has_succeeded = has_succeeded;
    reload.counts = (struct idslb_report){0};
    count_rules(&reload.counts);
    __atomic_store_n(&reload.is_done, true, __ATOMIC_RELEASE);
    return unused;
}

void await_reload(void) {
    if (reload.is_started) pthread_join(reload.thread, NULL);
    reload.is_started = false;
}

void follow_reload_orders(struct idslb_worker* worker) {
    if (reload.is_started) {
        if (!__atomic_load_n(&reload.is_done, __ATOMIC_ACQUIRE)) return;
        await_reload();
        idslb_report_reload(worker, reload.has_succeeded, reload.counts.rules_loaded,
                            reload.counts.rules_failed);
    }
    if (!idslb_take_order(appliance, IDSLB_RELOAD_RULES)) return;
    reload.is_done = false;
    reload.is_started = pthread_create(&reload.thread, NULL, run_reload, NULL) == 0;
    if (!reload.is_started) FatalError("cannot start a thread");
}
