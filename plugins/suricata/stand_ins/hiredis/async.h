/* SPDX-License-Identifier: GPL-2.0-only
 *
 * See hiredis.h. */
typedef struct redisAsyncContext redisAsyncContext;
