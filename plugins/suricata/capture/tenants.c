/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Gives a new process the tenants that commands on the socket gave to earlier ones. The appliance lists the
 * changes under idslb-tenants, each as "add TENANT YAML", "remove TENANT", "map TENANT VLAN" or "unmap TENANT
 * VLAN". They are made to the config before Suricata reads it, so they hold from the first packet. */
#include "capture/plugin.h"

#include "util-path.h"

static SCConfNode* node_at(SCConfNode* parent, const char* name) {
    SCConfNode* node = SCConfNodeGetNodeOrCreate(parent, name, 0);
    if (node == NULL) FatalError("out of memory");
    return node;
}

static bool has_number(const SCConfNode* entry, const char* key, const char* number) {
    const char* value = SCConfNodeLookupChildValue(entry, key);
    return value != NULL && strtoul(value, NULL, 10) == strtoul(number, NULL, 10);
}

/* With a `vlan`, the list is that of the mappings. */
static void remove_entries(SCConfNode* list, const char* tenant, const char* vlan) {
    SCConfNode* next = NULL;
    for (SCConfNode* entry = TAILQ_FIRST(&list->head); entry != NULL; entry = next) {
        next = TAILQ_NEXT(entry, next);
        const bool is_meant =
            vlan == NULL ? has_number(entry, "id", tenant)
                         : has_number(entry, "tenant-id", tenant) && has_number(entry, "vlan-id", vlan);
        if (!is_meant) continue;
        TAILQ_REMOVE(&list->head, entry, next);
        SCConfNodeFree(entry);
    }
}

/* Suricata puts config-path before every tenant of the config, and before none that a command names. */
static void spell_out_paths(SCConfNode* root) {
    SCConfNode* folder = SCConfNodeLookupChild(root, "config-path");
    if (folder == NULL || folder->val == NULL) return;
    SCConfNode* entry = NULL;
    TAILQ_FOREACH(entry, &node_at(root, "tenants")->head, next) {
        const char* yaml = SCConfNodeLookupChildValue(entry, "yaml");
        char path[PATH_MAX];
        if (yaml != NULL && PathMerge(path, sizeof path, folder->val, yaml) == 0)
            set_child(entry, "yaml", path);
    }
    TAILQ_REMOVE(&root->head, folder, next);
    SCConfNodeFree(folder);
}

static void make_change(SCConfNode* root, const SCConfNode* change) {
    char verb[8];
    char tenant[12];
    int end = 0;
    if (change->val == NULL || sscanf(change->val, "%7s %11s %n", verb, tenant, &end) != 2) return;
    const char* rest = change->val + end;
    const bool is_mapping = strcmp(verb, "map") == 0 || strcmp(verb, "unmap") == 0;
    SCConfNode* list = node_at(root, is_mapping ? "mappings" : "tenants");
    remove_entries(list, tenant, is_mapping ? rest : NULL);
    if (strcmp(verb, "add") != 0 && strcmp(verb, "map") != 0) return;
    SCConfNode* entry = node_at(list, change->name);
    set_child(entry, is_mapping ? "tenant-id" : "id", tenant);
    set_child(entry, is_mapping ? "vlan-id" : "yaml", rest);
    /* The first handler that a command registers chooses the selector, if the yaml has not. */
    if (is_mapping && SCConfNodeLookupChildValue(root, "selector") == NULL)
        set_child(root, "selector", "vlan");
}

void take_over_tenants(void) {
    const SCConfNode* changes = SCConfGetNode("idslb-tenants");
    SCConfNode* root = SCConfGetNode("multi-detect");
    if (changes == NULL || root == NULL) return;
    spell_out_paths(root);
    const SCConfNode* change = NULL;
    TAILQ_FOREACH(change, &changes->head, next) make_change(root, change);
}
