/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Counts and lists rules, and reloads them on the appliance's order. Suricata's own socket may be off, and
 * refuses a reload after -s or -S. */

#include "internals/internals.h"

#include "detect-engine.h"

void count_rules(struct idslb_report* report) {
    DetectEngineCtx* engine = DetectEngineGetCurrent();
    if (engine == NULL) return;
    report->rules_loaded = (uint32_t)engine->sig_stat.good_sigs_total;
    report->rules_failed = (uint32_t)engine->sig_stat.bad_sigs_total;
    DetectEngineDeReference(&engine);
}

static uint32_t listed_version = UINT32_MAX;

static void print_rule_list(FILE* list, const DetectEngineCtx* engine) {
    for (const Signature* rule = engine->sig_list; rule != NULL; rule = rule->next)
        fprintf(list, "loaded\t%u\n", rule->id);
    int unlisted = engine->sig_stat.bad_sigs_total;
    const SigString* failed = NULL;
    TAILQ_FOREACH(failed, &engine->sig_stat.failed_sigs, next) {
        fprintf(list, "failed\t%s:%d\t%s\n", failed->filename, failed->line, failed->sig_str);
        --unlisted;
    }
    fprintf(list, "unlisted\t%d\nunread_files\t%d\n", MAX(unlisted, 0), engine->sig_stat.bad_files);
}

static void send_rule_list(const DetectEngineCtx* engine) {
    char* text = NULL;
    size_t size = 0;
    FILE* list = open_memstream(&text, &size);
    if (list == NULL) return;
    print_rule_list(list, engine);
    if (fclose(list) == 0) idslb_report_text(appliance, IDSLB_RULE_LIST, text, size);
    free(text);
}

void list_rules(void) {
    const uint32_t version = DetectEngineGetVersion();
    if (version == listed_version) return;
    DetectEngineCtx* engine = DetectEngineGetCurrent();
    if (engine != NULL) {
        send_rule_list(engine);
        DetectEngineDeReference(&engine);
    }
    __atomic_store_n(&listed_version, version, __ATOMIC_RELEASE);
}

void follow_reload_orders(struct idslb_worker* worker) {
    static enum { idle, ordered, reloading } state;
    static uint32_t version_before;
    if (state == idle && idslb_take_order(appliance, IDSLB_RELOAD_RULES)) state = ordered;
    if (state == idle || !DetectEngineReloadIsIdle()) return;

    if (state == ordered) {
        version_before = DetectEngineGetVersion();
        if (DetectEngineReloadStart() == 0) state = reloading;
        return;
    }
    /* The list goes first, so that health knows of failed rules when the reload is answered. */
    if (__atomic_load_n(&listed_version, __ATOMIC_ACQUIRE) != DetectEngineGetVersion()) return;
    struct idslb_report counts = {0};
    count_rules(&counts);
    idslb_report_reload(worker, DetectEngineGetVersion() != version_before, counts.rules_loaded,
                        counts.rules_failed);
    state = idle;
}
