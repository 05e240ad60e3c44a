/* SPDX-License-Identifier: BSD-3-Clause
 *
 * The signatures that are to alert and not drop, each for some flows: see `idslbctl allow`. */
#ifndef IDSLB_ALLOWANCES_H
#define IDSLB_ALLOWANCES_H

#include <stdint.h>

#define IDSLB_MAX_ALLOWANCES 128
#define IDSLB_FILTER_LENGTH 256

/* Laid out as libpcap's bpf_insn. */
struct idslb_instruction {
    uint16_t code;
    uint8_t if_true;
    uint8_t if_false;
    uint32_t operand;
};

/* The filter is classic BPF. It is given an Ethernet frame that has only a flow's protocol, addresses and
 * ports, once for each direction, and either may match. */
struct idslb_allowance {
    uint32_t sid;
    uint16_t length;      /* of the filter */
    uint16_t names_vlans; /* nonzero if the frame is to have the flow's VLAN tags */
    struct idslb_instruction filter[IDSLB_FILTER_LENGTH];
};

struct idslb_allowance_list {
    uint32_t count;
    struct idslb_allowance entries[IDSLB_MAX_ALLOWANCES];
};

/* lists[version % 2] is in force. The appliance writes the other, and then adds 1 to `version`, so no reader
 * ever waits for it. A reader copies what it needs, and starts again if `version` has changed meanwhile. */
struct idslb_allowances {
    uint32_t version;
    struct idslb_allowance_list lists[2];
};

#endif
