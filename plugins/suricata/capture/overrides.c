/* SPDX-License-Identifier: GPL-2.0-only */
#include "capture/plugin.h"

#include "conf.h"
#include "suricata.h"

void set_child(SCConfNode* parent, const char* name, const char* value) {
    SCConfNode* node = SCConfNodeGetNodeOrCreate(parent, name, 0);
    char* copy = SCStrdup(value);
    if (node == NULL || copy == NULL) FatalError("out of memory");
    SCFree(node->val);
    node->val = copy;
}

void allow_writing_in(const char* folder) {
    static unsigned count;
    SCConfNode* folders =
        SCConfNodeGetNodeOrCreate(SCConfGetRootNode(), "security.landlock.directories.write", 0);
    if (folders == NULL) FatalError("out of memory");
    char name[32];
    snprintf(name, sizeof name, "idslb-%u", count++);
    set_child(folders, name, folder);
    folders->is_seq = 1;
}

/* Suricata writes these files in place and without a lock. */
static void separate_pattern_cache(uint32_t instance) {
    SCConfNode* node = SCConfGetNode("detect.sgh-mpm-caching-path");
    if (node == NULL || node->val == NULL) return;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/instance-%u", node->val, instance);
    set_child(SCConfGetNode("detect"), node->name, path);
}

static void force(const char* name, const char* value) {
    SCConfNode* node = SCConfGetNode(name);
    if (node != NULL) node->final = 0;
    if (SCConfSetFinal(name, value) != 1) FatalError("cannot set %s", name);
}

void override_settings(const struct idslb_welcome* welcome) {
    /* Inline reassembly rewrites packets, and only in ips are they Suricata's to rewrite. */
    if (welcome->mode != IDSLB_MODE_IPS) force("stream.inline", "no");
    /* A device here is a whole link, and links do not share flows. */
    force("livedev.use-for-tracking", "true");
    g_livedev_mask = UINT16_MAX; /* Suricata reads both tracking settings before it loads plugins */
    if ((welcome->flags & IDSLB_IGNORE_VLANS) != 0) {
        force("vlan.use-for-tracking", "false");
        g_vlan_mask = 0;
    }
    /* Rules must be loaded by the time that we report ready. */
    force("detect.delayed-detect", "no");
    /* Without it Suricata asks the kernel for the MTU of each link's name. */
    if (SCConfGetNode("default-packet-size") == NULL) force("default-packet-size", "1522");
    if (welcome->instance_count > 1) separate_pattern_cache(welcome->instance);
}
