#include "datapath/workers/shared_area.hpp"

#include <rte_common.h>

#include <linux/futex.h>

#include "idslb/allowances.h"
#include "idslb/client.h"

namespace idslb {
namespace {

constexpr size_t header_bytes = RTE_CACHE_LINE_ROUNDUP(sizeof(idslb_shared));

static_assert(max_ports == IDSLB_MAX_PORTS);
static_assert(static_cast<int>(Checksums::ignore) == IDSLB_IGNORE_CHECKSUMS);
static_assert(static_cast<int>(Checksums::automatic) == IDSLB_AUTO_CHECKSUMS);

}  // namespace

SharedArea::SharedArea(const Shape& shape, const std::vector<PortSettings>& ports)
    : shape_(shape),
      zone_("channels", shape.bytes(), SOCKET_ID_ANY),
      allowances_("allowances", sizeof(idslb_allowances), SOCKET_ID_ANY),
      header_(reinterpret_cast<idslb_shared*>(zone_.bytes().data())),
      lanes_(reinterpret_cast<idslb_lane_counters*>(zone_.bytes().data() + header_bytes)),
      readings_(reinterpret_cast<idslb_reading_counters*>(lanes_ + shape.slots)),
      port_losses_(reinterpret_cast<idslb_port_losses*>(readings_ + shape.slots)),
      loads_(reinterpret_cast<idslb_load*>(port_losses_ + shape.slots)),
      channels_(reinterpret_cast<idslb_channel*>(loads_ + shape.slots)),
      rings_(reinterpret_cast<std::byte*>(channels_ + size_t{shape.slots} * shape.cores)),
      last_heard_(shape.slots) {
    *header_ = {idslb_own_preamble(), shape.slots, shape.cores,   channels_, lanes_, {}, readings_,
                port_losses_,         loads_,      &allowances(), {}};
    for (size_t port = 0; port < ports.size(); ++port) {
        ports[port].name.copy(header_->port_names[port], IDSLB_PORT_NAME_SIZE - 1);
        header_->port_checksums[port] =
            static_cast<uint8_t>(ports[port].checksums.value_or(Checksums::check));
    }
}

ChannelMemory SharedArea::memory(unsigned slot, unsigned core) const {
    return {rings_ + (size_t{slot} * shape_.cores + core) * shape_.channel_bytes(), shape_.ring_size()};
}

void SharedArea::reset(unsigned slot) const {
    for (unsigned core = 0; core < shape_.cores; ++core) memory(slot, core).reset(channel(slot, core));
}

bool SharedArea::has_died(unsigned slot) const {
    return (__atomic_load_n(&channel(slot, 0).life.__data.__lock, __ATOMIC_RELAXED) & FUTEX_OWNER_DIED) != 0;
}

}  // namespace idslb
