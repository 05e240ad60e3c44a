/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Suricata checks only "8.0" when it loads a plugin, but its structs change between patch releases
 * and with configure options. A wrong layout would corrupt memory, so check what can be checked. */
#include "internals/internals.h"

#include "flow-hash.h"
#include "flow-private.h"
#include "suricata.h"
#include "tm-modules.h"

#include <dlfcn.h>

/* The one copy of the version in the plugin's file. */
static const volatile char built_for[] = "built for Suricata " PACKAGE_VERSION;
/* Each release has a space on both sides. */
static const volatile char compared_with[] = "compared with Suricata " IDSLB_REVIEWED_RELEASES " ";

static const char* find_mismatch(const char* version) {
    const char* running = GetProgramVersion();
    if (strcspn(running, " ") != strlen(version) || strncmp(running, version, strlen(version)) != 0)
        return "another version";
    if ((char*)TmModuleGetById(1) - (char*)TmModuleGetById(0) != sizeof(TmModule))
        return "built with other unit-test options";
#ifndef PROFILING
    if (dlsym(RTLD_DEFAULT, "profiling_packets_enabled") != NULL) return "built with profiling";
#endif
    return NULL;
}

static void refuse(const char* text, const char* mismatch) {
    /* Not through Suricata's logging, which is among the things in doubt. */
    fprintf(stderr,
            "Error: the idslb plugin was %s, and this is %s (%s). Rebuild the plugin with this Suricata's "
            "headers\n",
            text, GetProgramVersion(), mismatch);
    exit(EXIT_FAILURE);
}

void refuse_other_suricata(void) {
    char text[sizeof built_for];
    for (size_t i = 0; i < sizeof text; ++i) text[i] = built_for[i];
    const char* mismatch = find_mismatch(strrchr(text, ' ') + 1);
    if (mismatch != NULL) refuse(text, mismatch);
}

bool is_reviewed_release(void) {
    char text[sizeof compared_with];
    for (size_t i = 0; i < sizeof text; ++i) text[i] = compared_with[i];
    return strstr(text, " " PACKAGE_VERSION " ") != NULL;
}

/* CAPTURE_OFFLOAD adds no symbol, only a flow state. A build without it gives that a new flow's timeout. */
void refuse_other_flow_states(void) {
    FlowProtoTimeout* timeouts = &flow_timeouts_normal[FLOW_PROTO_DEFAULT];
    const FlowProtoTimeout configured = *timeouts; /* no other thread runs yet */
    *timeouts = (FlowProtoTimeout){.bypassed_timeout = 1};
    FlowBucket row = {0};
    Flow flow = {.fb = &row, .protomap = FLOW_PROTO_DEFAULT};
    FlowUpdateState(&flow, FLOW_STATE_LOCAL_BYPASSED + 1);
    const bool has_offload = flow.timeout_policy == 1;
    *timeouts = configured;
#ifdef CAPTURE_OFFLOAD
    if (!has_offload) refuse("built with CAPTURE_OFFLOAD", "built without it");
#else
    if (has_offload) refuse("built without CAPTURE_OFFLOAD", "built with it");
#endif
}
