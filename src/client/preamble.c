#include <rte_version.h>
#include <stdio.h>
#include <string.h>

#include "idslb/client.h"

struct idslb_preamble idslb_own_preamble(void) {
    struct idslb_preamble preamble = {
        .magic = IDSLB_MAGIC,
        .version = IDSLB_ABI_VERSION,
        .descriptor_size = sizeof(struct idslb_descriptor),
        .verdict_size = sizeof(struct idslb_verdict),
        .channel_size = sizeof(struct idslb_channel),
        .welcome_size = sizeof(struct idslb_welcome),
    };
    snprintf(preamble.dpdk_version, sizeof preamble.dpdk_version, "%s", rte_version());
    return preamble;
}

bool idslb_preambles_match(const struct idslb_preamble* appliance, const struct idslb_preamble* worker,
                           char* error, size_t error_size) {
    const int longest = sizeof appliance->dpdk_version;
    if (appliance->magic != worker->magic) {
        snprintf(error, error_size, "the other end does not speak the dpdk-ids-lb attach protocol");
    } else if (memcmp(appliance, worker, offsetof(struct idslb_preamble, dpdk_version)) != 0) {
        snprintf(error, error_size,
                 "the appliance has ABI version %u and the worker has version %u%s. "
                 "Use the plugin that was built with this appliance",
                 appliance->version, worker->version,
                 appliance->version == worker->version ? " with other struct sizes" : "");
    } else if (strncmp(appliance->dpdk_version, worker->dpdk_version, (size_t)longest) != 0) {
        snprintf(
            error, error_size,
            "the appliance runs %.*s and the worker runs %.*s. Restart the appliance after a DPDK upgrade",
            longest, appliance->dpdk_version, longest, worker->dpdk_version);
    } else {
        return true;
    }
    return false;
}
