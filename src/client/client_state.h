#ifndef IDSLB_CLIENT_STATE_H
#define IDSLB_CLIENT_STATE_H

#include <stdatomic.h>

#include "idslb/client.h"

struct idslb_client {
    int socket;
    atomic_bool stop_requested;
    atomic_uint orders; /* a bit for each */
    struct idslb_welcome welcome;
};

void idslb_run_on(const struct idslb_cpu_set* cpus);

#endif
