/* SPDX-License-Identifier: GPL-2.0-only */
#include "plugin.h"

#include "conf.h"

static void replace_value(SCConfNode* node, const char* value) {
    char* copy = SCStrdup(value);
    if (copy == NULL) FatalError("out of memory");
    SCFree(node->val);
    node->val = copy;
}

/* An absolute name would be the same file in every instance. Move it into this one's log folder. */
static void make_relative(SCConfNode* output, const char* key) {
    SCConfNode* node = SCConfNodeLookupChild(output, key);
    if (node == NULL || node->val == NULL || node->val[0] != '/' || strncmp(node->val, "/dev/", 5) == 0)
        return;
    const char* type = SCConfNodeLookupChildValue(output, "filetype");
    if (type != NULL && strcmp(type, "regular") != 0) return;
    const char* name = strrchr(node->val, '/') + 1;
    SCLogNotice("instances cannot share %s; this one uses its log folder", node->val);
    replace_value(node, name[0] != '\0' ? name : output->name);
}

static void separate_outputs(void) {
    SCConfNode* outputs = SCConfGetNode("outputs");
    if (outputs == NULL) return;
    SCConfNode* entry = NULL;
    TAILQ_FOREACH(entry, &outputs->head, next) {
        SCConfNode* output = TAILQ_FIRST(&entry->head);
        if (output == NULL || !SCConfNodeChildValueIsTrue(output, "enabled")) continue;
        make_relative(output, "filename");
        make_relative(output, "dir");
    }
}

/* Suricata writes these files in place and without a lock. */
static void separate_pattern_cache(uint32_t instance) {
    SCConfNode* node = SCConfGetNode("detect.sgh-mpm-caching-path");
    if (node == NULL || node->val == NULL) return;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/instance-%u", node->val, instance);
    replace_value(node, path);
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
    /* Rules must be loaded by the time that we report ready. */
    force("detect.delayed-detect", "no");
    /* Without it Suricata asks the kernel for the MTU of each link's name. */
    if (SCConfGetNode("default-packet-size") == NULL) force("default-packet-size", "1522");
    if (welcome->instance_count > 1 || (welcome->flags & IDSLB_SUPERVISED) != 0) separate_outputs();
    if (welcome->instance_count > 1) separate_pattern_cache(welcome->instance);
}
