/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef IDSLB_REQUIRE_H
#define IDSLB_REQUIRE_H

/* One check of the short path. A packet that fails it takes the lane. test_short_path.py removes each in
 * turn, by defining this macro first, and expects a difference from Suricata. */
#ifndef REQUIRE
#define REQUIRE(condition) \
    if (__builtin_expect(!(condition), 0)) return false
#endif

#endif
