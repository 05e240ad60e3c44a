/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Hyperscan databases for a few signatures' fast patterns. All worker threads share them. */
#ifndef IDSLB_SCANNER_H
#define IDSLB_SCANNER_H

#include "internals/lane/lane.h"

#include <hs.h>

struct scanner;

/* Returns NULL if there is no room. The upkeep thread compiles it, but in a replay the caller does. */
struct scanner* order_scanner(uint32_t engine_version, const Signature* const* signatures, uint32_t count);
void release_scanner(struct scanner* scanner);
/* Also makes the thread's scratch space large enough for it. */
bool is_ready(const struct scanner* scanner, hs_scratch_t** scratch);
bool finds_nothing(const struct scanner* scanner, hs_scratch_t* scratch, const uint8_t* data, uint16_t size);

#endif
