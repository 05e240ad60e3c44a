/* SPDX-License-Identifier: GPL-2.0-only */
#include "internals/lane/lane.h"

#include "conf.h"
#include "detect-engine.h"
#include "flow-worker.h"
#include "output.h"
#include "suricata.h"

/* What an output needs of a packet for which detection has nothing to do. */
enum output_need {
    NEEDS_NOTHING,
    NEEDS_PACKET,    /* it is called all the same */
    NEEDS_DETECTION, /* it keeps all packets off the lane */
    NEED_COUNT
};

/* Set once, before any worker thread starts. */
static bool has_output_that[NEED_COUNT];

static enum output_need need_of_logger(LoggerId logger) {
    switch (logger) {
        /* These write only for a packet with an alert, a tag, an event, a drop or a variable, or for ARP. */
        case LOGGER_ALERT_DEBUG:
        case LOGGER_ALERT_FAST:
        case LOGGER_ALERT_SYSLOG:
        case LOGGER_JSON_ALERT:
        case LOGGER_JSON_ANOMALY:
        case LOGGER_JSON_ARP:
        case LOGGER_JSON_DROP:
        case LOGGER_JSON_METADATA: return NEEDS_NOTHING;
        /* These read the packet and its flow, and change only their own record of what they have written. */
        case LOGGER_JSON_FRAME:
        case LOGGER_JSON_STREAM:
        case LOGGER_PCAP:
        case LOGGER_TCP_DATA: return NEEDS_PACKET;
        default: return NEEDS_DETECTION;
    }
}

static enum output_need need_of_output(const char* name) {
    /* A script can set a flow's variables, which the lane takes to change only in detection. */
    if (strcmp(name, "lua") == 0) return NEEDS_DETECTION;
    const OutputModule* module = NULL;
    TAILQ_FOREACH(module, &output_modules, entries) {
        const bool sees_packets = module->PacketLogFunc != NULL || module->StreamingLogFunc != NULL;
        if (sees_packets && strcmp(module->conf_name, name) == 0) return need_of_logger(module->logger_id);
    }
    return NEEDS_NOTHING;
}

static void survey_output(FILE* facts, const char* name) {
    const enum output_need need = need_of_output(name);
    has_output_that[need] = true;
    if (need == NEEDS_PACKET) fprintf(facts, "per_packet_output\t%s\n", name);
    if (need != NEEDS_DETECTION) return;
    fprintf(facts, "barring_output\t%s\n", name);
    SCLogNotice("the fast lane is off, because of the output %s", name);
}

static void survey_types(FILE* facts, const SCConfNode* eve) {
    const SCConfNode* types = SCConfNodeLookupChild(eve, "types");
    if (types == NULL) return;
    const SCConfNode* type = NULL;
    TAILQ_FOREACH(type, &types->head, next) {
        const SCConfNode* options = SCConfNodeLookupChild(type, type->val);
        const char* enabled = options != NULL ? SCConfNodeLookupChildValue(options, "enabled") : NULL;
        char name[128];
        snprintf(name, sizeof name, "eve-log.%s", type->val);
        if (enabled == NULL || SCConfValIsTrue(enabled)) survey_output(facts, name);
    }
}

void survey_outputs(FILE* facts) {
    const SCConfNode* outputs = SCConfGetNode("outputs");
    if (outputs == NULL) return;
    const SCConfNode* entry = NULL;
    TAILQ_FOREACH(entry, &outputs->head, next) {
        const SCConfNode* output = TAILQ_FIRST(&entry->head);
        if (output == NULL || !SCConfNodeChildValueIsTrue(output, "enabled")) continue;
        survey_output(facts, output->name);
        survey_types(facts, output);
    }
}

bool outputs_need_every_packet(void) {
    return has_output_that[NEEDS_PACKET];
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
    return has_output_that[NEEDS_DETECTION] ? IDSLB_HOLD_OUTPUT : IDSLB_HOLD_NONE;
}
