/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Whether this process has a fast lane, and what the appliance is told of that. */
#include "internals/lane/lane.h"

bool is_lane_wanted(void) {
    return (idslb_appliance(appliance)->flags & IDSLB_FAST_LANE) != 0;
}

void report_lane_facts(void) {
    char* text = NULL;
    size_t size = 0;
    FILE* facts = open_memstream(&text, &size);
    if (facts == NULL) FatalError("out of memory");
    if (is_lane_wanted()) survey_outputs(facts);
    if (fclose(facts) != 0) FatalError("out of memory");
    idslb_report_text(appliance, IDSLB_LANE_FACTS, text, size);
    free(text);
}
