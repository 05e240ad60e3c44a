/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Counts rules, and reloads them on the appliance's order. Suricata's own socket may be off, and
 * refuses a reload after -s or -S. */

#include "plugin.h"

#include "detect-engine.h"

void count_rules(struct idslb_report* report) {
    DetectEngineCtx* engine = DetectEngineGetCurrent();
    if (engine == NULL) return;
    report->rules_loaded = (uint32_t)engine->sig_stat.good_sigs_total;
    report->rules_failed = (uint32_t)engine->sig_stat.bad_sigs_total;
    DetectEngineDeReference(&engine);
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
    struct idslb_report counts = {0};
    count_rules(&counts);
    idslb_report_reload(worker, DetectEngineGetVersion() != version_before, counts.rules_loaded,
                        counts.rules_failed);
    state = idle;
}
