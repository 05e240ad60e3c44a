#ifndef IDSLB_CHANNEL_END_H
#define IDSLB_CHANNEL_END_H

#include "idslb/client.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Fills `batch` from `channel`. `time_ns` starts at 0, and is kept for the channel's next call. */
void idslb_read_channel(const struct idslb_channel* channel, uint64_t* time_ns, struct idslb_batch* batch);

#ifdef __cplusplus
}
#endif

#endif
