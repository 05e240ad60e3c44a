/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Suricata's header for log files includes hiredis only to declare pointers. This spares the build that
 * library. */
typedef struct redisContext redisContext;
