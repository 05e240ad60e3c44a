#include "daemon/stats/reading_status.hpp"

#include "api/unread.hpp"
#include "base/json.hpp"

namespace idslb {
namespace {

void add_shared(uint64_t& total, const uint64_t& counter) {
    total += __atomic_load_n(&counter, __ATOMIC_RELAXED);
}

void add_shared(idslb_payload_count& total, const idslb_payload_count& count) {
    add_shared(total.packets, count.packets);
    add_shared(total.bytes, count.bytes);
}

}  // namespace

idslb_reading_counters sum_of_readings(std::span<const idslb_reading_counters> slots) {
    idslb_reading_counters total{};
    for (const idslb_reading_counters& slot : slots) {
        for (size_t reason = 0; reason < IDSLB_UNREAD_COUNT; ++reason) {
            add_shared(total.judged[reason], slot.judged[reason]);
            add_shared(total.unread[reason], slot.unread[reason]);
        }
        for (size_t memcap = 0; memcap < IDSLB_MEMCAP_COUNT; ++memcap)
            add_shared(total.memcap_drops[memcap], slot.memcap_drops[memcap]);
    }
    return total;
}

void add_readings(Json& status, const idslb_reading_counters& total) {
    idslb_payload_count all{};
    Json reasons;
    for (size_t reason = IDSLB_READ + 1; reason < unread_texts.size(); ++reason) {
        all.packets += total.unread[reason].packets;
        all.bytes += total.unread[reason].bytes;
        reasons[unread_texts[reason].name] = total.unread[reason].packets;
    }
    status["unread"] = {{"packets", all.packets}, {"bytes", all.bytes}, {"reasons", reasons}};
    for (size_t memcap = 0; memcap < memcap_texts.size(); ++memcap)
        status["memcap_drops"][memcap_texts[memcap].name] = total.memcap_drops[memcap];
}

}  // namespace idslb
