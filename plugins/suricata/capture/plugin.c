/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Registers the "idslb" capture method, attaches to the appliance, and makes the worker threads. */
#include "capture/plugin.h"
#include "internals/hooks.h"

#include "runmodes.h"
#include "suricata-plugin.h"
#include "suricata.h"
#include "tm-modules.h"
#include "util-conf.h"
#include "util-datalink.h"
#include "util-device.h"
#include "util-time.h"

extern SCInstance suricata;

struct idslb_client* appliance;

static int module_slots[2];

/* name=NAME,instance=N,wait=no; each is optional. With instance=none, it only tries the handshake. */
static struct idslb_attach_options parse_arguments(char* text) {
    struct idslb_attach_options options = {.name = "default", .instance = IDSLB_ANY_INSTANCE, .wait = true};
    char* rest = NULL;
    for (char* item = strtok_r(text, ", ", &rest); item != NULL; item = strtok_r(NULL, ", ", &rest)) {
        char* end = NULL;
        if (strncmp(item, "name=", 5) == 0) {
            options.name = item + 5;
        } else if (strcmp(item, "wait=no") == 0) {
            options.wait = false;
        } else if (strcmp(item, "instance=none") == 0) {
            options.instance = IDSLB_NO_INSTANCE;
        } else if (strncmp(item, "instance=", 9) == 0 && isdigit((unsigned char)item[9])) {
            options.instance = (uint32_t)MIN(strtoul(item + 9, &end, 10), IDSLB_MAX_THREADS);
        } else {
            end = item;
        }
        if (end != NULL && *end != '\0')
            FatalError("cannot use \"%s\" in --capture-plugin-args. Give name=NAME, instance=N or wait=no",
                       item);
    }
    return options;
}

static int enable_ips(void) {
    if (idslb_appliance(appliance)->mode == IDSLB_MODE_IPS) EngineModeSetIPS();
    return 0; /* 1 would take the link out of the flow key */
}

static int start_workers(void) {
    const struct idslb_welcome* welcome = idslb_appliance(appliance);
    if (EngineModeIsIPS() && welcome->mode != IDSLB_MODE_IPS) {
        FatalError(
            "Suricata was started as an IPS, but the appliance's mode is not ips. Remove --simulate-ips");
    }
    refuse_other_flow_states();
    DatalinkSetGlobalType(LINKTYPE_ETHERNET); /* for the packets that Suricata makes itself */
    if ((welcome->flags & IDSLB_REPLAY) != 0) TimeModeSetOffline();
    report_lane_facts();
    start_upkeep();
    static uint32_t numbers[IDSLB_MAX_THREADS];
    for (uint32_t i = 0; i < welcome->thread_count; ++i) {
        char name[TM_THREAD_NAME_MAX];
        snprintf(name, sizeof name, "%s#%02u", thread_name_workers, i + 1);
        ThreadVars* thread = TmThreadCreatePacketHandler(name, "packetpool", "packetpool", "packetpool",
                                                         "packetpool", "pktacqloop");
        if (thread == NULL) FatalError("cannot make worker thread %s", name);
        numbers[i] = i;
        TmSlotSetFuncAppend(thread, TmModuleGetById(module_slots[0]), &numbers[i]);
        TmSlotSetFuncAppend(thread, TmModuleGetById(module_slots[1]), NULL);
        TmSlotSetFuncAppend(thread, TmModuleGetByName("FlowWorker"), NULL);
        put_pick_up_before(thread->tm_slots->slot_next->slot_next);
        put_lane_before(thread->tm_slots->slot_next->slot_next);
        if (TmThreadSpawn(thread) != TM_ECODE_OK) FatalError("cannot start worker thread %s", name);
    }
    return 0;
}

/* The one point at which Suricata is still root and unconfined, and has not fixed its mode. */
static void attach(const char* arguments, int run_mode, int receive_slot, int decode_slot) {
    if (suricata.daemon) FatalError("-D would lose DPDK's threads. Run Suricata in the foreground");
    char text[256];
    snprintf(text, sizeof text, "%s", arguments != NULL ? arguments : "");
    const struct idslb_attach_options options = parse_arguments(text);
    char error[512];
    if (options.instance == IDSLB_NO_INSTANCE) {
        if (!idslb_could_attach(options.name, error, sizeof error)) FatalError("%s", error);
        exit(EXIT_SUCCESS);
    }
    SCLogNotice("attaching to the appliance \"%s\"", options.name);
    appliance = idslb_attach(&options, error, sizeof error);
    if (appliance == NULL) FatalError("%s", error);

    const struct idslb_welcome* welcome = idslb_appliance(appliance);
    override_settings(welcome);
    take_over_tenants();
    arrange_outputs();
    prepare_datasets(options.name);
    for (uint32_t link = 0; link < welcome->link_count; ++link)
        LiveRegisterDeviceName(welcome->link_names[link]);
    module_slots[0] = receive_slot;
    module_slots[1] = decode_slot;
    register_capture_module(receive_slot);
    register_decode_module(decode_slot);
    register_verdict_hooks();
    register_actions();
    register_bypass_hooks();
    register_port_names();
    register_lane();
    register_turns();
    register_reading();
    RunModeRegisterNewRunMode(run_mode, "workers", "One thread for each slot at the appliance", start_workers,
                              enable_ips);
}

static const char* default_run_mode(void) {
    return "workers";
}

static void register_capture_method(void) {
    static SCCapturePlugin method = {.name = "idslb", .Init = attach, .GetDefaultMode = default_run_mode};
    SCPluginRegisterCapture(&method);
}

__attribute__((visibility("default"))) const SCPlugin* SCPluginRegister(void) {
    refuse_other_suricata();
    static SCPlugin plugin = {
        .suricata_version = SC_PACKAGE_VERSION,
        .name = "idslb",
        .plugin_version = IDSLB_VERSION,
        .license = "GPL-2.0-only",
        .author = "The dpdk-ids-lb project",
        .Init = register_capture_method,
    };
    plugin.version = SC_API_VERSION;
    return &plugin;
}
