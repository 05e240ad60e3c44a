/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Whether this process has a fast lane, and what the appliance is told of that. */
#include "internals/lane/lane.h"

/* A release that was not compared may have changed the steps that the lane restates. */
bool is_lane_wanted(void) {
    const uint32_t flags = idslb_appliance(appliance)->flags;
    if ((flags & IDSLB_FAST_LANE) == 0) return false;
    return (flags & IDSLB_LANE_BY_DEFAULT) == 0 || is_reviewed_release();
}

static void describe_unreviewed(FILE* facts) {
    fprintf(facts, "unreviewed_release\t%s\n", PACKAGE_VERSION);
    fprintf(facts, "unreviewed_features\t%s\n", IDSLB_MIRRORING_FEATURES);
    SCLogWarning("the plugin was not compared with Suricata %s. The fast lane is %s", PACKAGE_VERSION,
                 is_lane_wanted() ? "on, because suricata.fast_lane says so" : "off");
}

void report_lane_facts(void) {
    char* text = NULL;
    size_t size = 0;
    FILE* facts = open_memstream(&text, &size);
    if (facts == NULL) FatalError("out of memory");
    if (!is_reviewed_release()) describe_unreviewed(facts);
    if (is_lane_wanted()) survey_outputs(facts);
    if (fclose(facts) != 0) FatalError("out of memory");
    idslb_report_text(appliance, IDSLB_LANE_FACTS, text, size);
    free(text);
}
