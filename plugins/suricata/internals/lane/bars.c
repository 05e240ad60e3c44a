/* SPDX-License-Identifier: GPL-2.0-only */
#include "internals/lane/lane.h"

#include "conf.h"
#include "detect-engine.h"
#include "flow-worker.h"
#include "output.h"
#include "suricata.h"

/* These write only for a packet with an alert, a tag, an event, a drop or a variable, or for ARP. */
static bool is_quiet(LoggerId logger) {
    return logger == LOGGER_ALERT_DEBUG || logger == LOGGER_ALERT_FAST || logger == LOGGER_ALERT_SYSLOG ||
           logger == LOGGER_JSON_ALERT || logger == LOGGER_JSON_ANOMALY || logger == LOGGER_JSON_ARP ||
           logger == LOGGER_JSON_DROP || logger == LOGGER_JSON_METADATA;
}

static bool sees_every_packet(const char* name) {
    const OutputModule* module = NULL;
    TAILQ_FOREACH(module, &output_modules, entries) {
        const bool is_called = module->PacketLogFunc != NULL || module->StreamingLogFunc != NULL;
        if (is_called && !is_quiet(module->logger_id) && strcmp(module->conf_name, name) == 0) return true;
    }
    return strcmp(name, "lua") == 0; /* its scripts register what they like */
}

static bool disables_lane(const char* name) {
    const bool disables = sees_every_packet(name);
    if (disables) SCLogNotice("the fast lane is off, because the output %s looks at every packet", name);
    return disables;
}

static bool has_disabling_type(const SCConfNode* eve) {
    const SCConfNode* types = SCConfNodeLookupChild(eve, "types");
    if (types == NULL) return false;
    const SCConfNode* type = NULL;
    TAILQ_FOREACH(type, &types->head, next) {
        const SCConfNode* options = SCConfNodeLookupChild(type, type->val);
        const char* enabled = options != NULL ? SCConfNodeLookupChildValue(options, "enabled") : NULL;
        char name[128];
        snprintf(name, sizeof name, "eve-log.%s", type->val);
        if ((enabled == NULL || SCConfValIsTrue(enabled)) && disables_lane(name)) return true;
    }
    return false;
}

static bool has_disabling_output(void) {
    const SCConfNode* outputs = SCConfGetNode("outputs");
    if (outputs == NULL) return false;
    const SCConfNode* entry = NULL;
    TAILQ_FOREACH(entry, &outputs->head, next) {
        const SCConfNode* output = TAILQ_FIRST(&entry->head);
        if (output == NULL || !SCConfNodeChildValueIsTrue(output, "enabled")) continue;
        if (disables_lane(output->name) || has_disabling_type(output)) return true;
    }
    return false;
}

/* One entry is this plugin. A folder may hold any number. */
static bool has_other_plugin(void) {
    const SCConfNode* plugins = SCConfGetNode("plugins");
    if (plugins == NULL) return false;
    unsigned count = 0;
    const SCConfNode* plugin = NULL;
    TAILQ_FOREACH(plugin, &plugins->head, next) {
        struct stat file;
        if (plugin->val != NULL && stat(plugin->val, &file) == 0) count += S_ISDIR(file.st_mode) ? 2 : 1;
    }
    return count > 1;
}

bool has_known_layout(const struct flow_worker* worker) {
    return worker->detector == FlowWorkerGetDetectCtxPtr((void*)worker) &&
           worker->lookup.dtv == worker->decoder;
}

static const char* find_unknown_engine(const struct flow_worker* worker) {
    if (!has_known_layout(worker)) return "this Suricata's flow worker is not laid out as the plugin expects";
    if (worker->detector == NULL) return "detection is off";
    if (EngineModeIsFirewall()) return "Suricata runs as a firewall";
    if (DetectEngineMultiTenantEnabled()) return "Suricata has several tenants";
    return NULL;
}

/* The flow worker runs signatures on these hooks before its updates, and the lane does not. */
bool has_early_hook(const DetectEngineCtx* engine) {
    return engine->PreFlowHook != NULL || engine->PreStreamHook != NULL;
}

enum idslb_hold find_bar(const struct flow_worker* worker) {
    const char* unknown = find_unknown_engine(worker);
    if (unknown != NULL) {
        SCLogNotice("the fast lane is off, because %s", unknown);
        return IDSLB_HOLD_ENGINE;
    }
    if (has_other_plugin()) {
        SCLogNotice("the fast lane is off, because another plugin is loaded");
        return IDSLB_HOLD_PLUGIN;
    }
    return has_disabling_output() ? IDSLB_HOLD_OUTPUT : IDSLB_HOLD_NONE;
}
