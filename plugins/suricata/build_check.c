/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Suricata checks only "8.0" when it loads a plugin, but its structs change between patch releases
 * and with configure options. A wrong layout would corrupt memory, so check what can be checked. */
#include "plugin.h"

#include "suricata.h"
#include "tm-modules.h"

#include <dlfcn.h>

/* The one copy of the version in the plugin's file. */
static const volatile char built_for[] = "built for Suricata " PACKAGE_VERSION;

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

void refuse_other_suricata(void) {
    char text[sizeof built_for];
    for (size_t i = 0; i < sizeof text; ++i) text[i] = built_for[i];
    const char* mismatch = find_mismatch(strrchr(text, ' ') + 1);
    if (mismatch == NULL) return;
    /* Not through Suricata's logging, which is among the things in doubt. */
    fprintf(stderr,
            "Error: the idslb plugin was %s, and this is %s (%s). Rebuild the plugin with this Suricata's "
            "headers\n",
            text, GetProgramVersion(), mismatch);
    exit(EXIT_FAILURE);
}
