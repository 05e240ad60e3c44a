// What the appliance needs of any port.
#include "balance/budgets.hpp"
#include "dpdk/mbuf.hpp"
#include "packet/parser.hpp"
#include "selftest/checks.hpp"

namespace idslb {
namespace {

constexpr Nanoseconds link_time = 15 * second;
constexpr uint32_t rss_flows = 256;

// A link can report itself up a moment before it carries frames.
bool await_link(Cable& cable, unsigned end) {
    return Cable::wait_until(
        [&] {
            return cable.port(0).link_is_up() && cable.port(1).link_is_up() &&
                   cable.exchange(end, {Probe::of_flow(1)}).arrived() != 0;
        },
        link_time);
}

std::string check_link(Cable& cable, unsigned end) {
    const bool works = await_link(cable, end);
    expect(works, "{}",
           cable.port(end).link_is_up() ? "nothing arrives from the other port" : "there is no link");
    return "frames arrive";
}

Probe of_length(size_t length, bool ipv6 = false) {
    Probe probe = Probe::of_flow(2, ipv6, IPPROTO_UDP);
    probe.least_length = length;
    probe.name = fmt::format("a packet of {} bytes", length);
    return probe;
}

std::string check_frames(Cable& cable, unsigned end) {
    const size_t longest = std::min<size_t>(cable.port(end).traits().mtu, 1500);
    std::vector<Probe> probes{of_length(longest), of_length(longest, true)};
    for (size_t length = 46; length < longest; length += 13) probes.push_back(of_length(length));
    expect_intact(cable, end, probes);
    return fmt::format("{} sizes, up to {} bytes", probes.size() - 1, longest);
}

std::string check_vlans(Cable& cable, unsigned end) {
    const Probe plain = Probe::of_flow(3);
    expect_intact(
        cable, end,
        {plain.but("a frame with a VLAN tag", [](Probe& p) { p.tags = {{Probe::dot1q, 0xa005}}; }),
         plain.but("a frame in VLAN 0", [](Probe& p) { p.tags = {{Probe::dot1q, 0}}; }),
         plain.but("a frame with two tags",
                   [](Probe& p) { p.tags = {{Probe::dot1q, 5}, {Probe::dot1q, 6}}; }),
         plain.but("an 802.1ad frame", [](Probe& p) { p.tags = {{Probe::dot1ad, 5}, {Probe::dot1q, 6}}; }),
         of_length(std::min<size_t>(cable.port(end).traits().mtu, 1500))
             .but("a tagged frame of full size", [](Probe& p) { p.tags = {{Probe::dot1q, 5}}; })});
    return "802.1Q and 802.1ad tags stay";
}

std::string check_jumbo(Cable& cable, unsigned end) {
    const size_t mtu = cable.port(end).traits().mtu;
    skip_unless(mtu > 1500, "the MTU allows none");
    expect_intact(cable, end,
                  {of_length(1501), of_length((1500 + mtu) / 2 + 1), of_length(mtu), of_length(mtu, true)});
    return fmt::format("up to {} bytes", mtu);
}

std::string check_checksums(Cable& cable, unsigned end) {
    std::vector<Probe> probes{Probe::of_flow(4)};
    for (const bool ipv6 : {false, true}) {
        for (const uint8_t protocol : {IPPROTO_TCP, IPPROTO_UDP}) {
            probes.push_back(
                Probe::of_flow(4, ipv6, protocol).but("a frame with a bad checksum", [](Probe& p) {
                    p.has_bad_checksum = true;
                }));
        }
    }
    const auto arrivals = expect_intact(cable, end, probes);
    expect(std::ranges::none_of(std::span(arrivals).subspan(1), &Cable::Arrival::has_good_checksum),
           "the port calls a bad checksum good");
    return arrivals[0].has_good_checksum ? "the port verifies them" : "Suricata will verify them";
}

std::string check_rss_spread(Cable& cable, unsigned end) {
    skip_unless(cable.queues(end) > 1, "the port has one RX queue");
    std::vector<Probe> probes;
    probes.reserve(rss_flows);
    for (uint32_t flow = 0; flow < rss_flows; ++flow) probes.push_back(Probe::of_flow(flow, flow % 2 != 0));
    std::vector<unsigned> counts(cable.queues(end));
    for (const Cable::Arrival& arrival : expect_intact(cable, end, probes)) ++counts[arrival.queue];
    const auto [fewest, most] = std::ranges::minmax(counts);
    const std::string found =
        fmt::format("{} queues got {} to {} of {} flows each", counts.size(), fewest, most, rss_flows);
    expect(2 * counts.size() * fewest >= rss_flows, "{}", found);
    return found;
}

uint64_t counted_losses(Cable& cable, unsigned end) {
    for (const unsigned each : {0, 1}) cable.port(each).refresh_counters();
    const PortCounters own = cable.port(end).counters();
    return own.rx_missed + own.rx_errors + cable.port(end ^ 1).counters().tx_errors;
}

// One flow overflows one queue, because nothing is read meanwhile.
std::string check_loss_counters(Cable& cable, unsigned end) {
    const uint64_t before = counted_losses(cable, end);
    Cable::Batch batch =
        cable.prepare(end, std::vector(size_t{6} * Cable::most_descriptors, Probe::of_flow(5)));
    const size_t sent = cable.send(end, batch.frames);
    Cable::wait_until([&] { return counted_losses(cable, end) != before; }, second);
    const bool adds_up = Cable::wait_until([&] {
        for (unsigned burst = 0; burst < 32; ++burst) cable.collect(batch);
        return batch.arrived() + counted_losses(cable, end) - before >= sent;
    });
    const std::string found = fmt::format("of {} frames, {} arrived and {} were counted as lost", sent,
                                          batch.arrived(), counted_losses(cable, end) - before);
    constexpr size_t strays = 16;  // such as the kernel's own frames
    expect(adds_up && batch.arrived() + counted_losses(cable, end) - before <= sent + strays, "{}", found);
    skip_unless(batch.arrived() < sent, "no queue overflowed");
    return found;
}

std::string check_rate(Cable& cable, unsigned end) {
    constexpr size_t most_in_flight = 192;
    std::vector<Probe> probes;
    probes.reserve(burst_size);
    for (uint32_t flow = 0; flow < burst_size; ++flow) probes.push_back(Probe::of_flow(flow));
    const Cable::Batch batch = cable.prepare(end, probes);
    size_t sent = 0;
    size_t arrived = 0;
    const std::function<void(const rte_mbuf*, uint16_t)> count = [&](const rte_mbuf* mbuf, uint16_t) {
        arrived += Probe::serial_of({data_of(mbuf), mbuf->data_len}) >= batch.first_serial ? 1 : 0;
    };
    const Nanoseconds start = monotonic_time();
    while (monotonic_time() - start < second) {
        if (sent + burst_size <= arrived + most_in_flight) sent += cable.send(end, batch.frames);
        cable.receive(end, count);
    }
    const double rate = static_cast<double>(arrived) * 1e3 / static_cast<double>(monotonic_time() - start);
    Cable::wait_until([&] {
        cable.receive(end, count);
        return arrived >= sent;
    });
    expect(arrived == sent && sent != 0, "{} of {} frames arrived, though no queue was full", arrived, sent);
    return fmt::format("{:.2f} Mpps of 64 bytes, sent and received by one core", rate);
}

std::string check_link_propagation(Cable& cable, unsigned end) {
    const std::unique_ptr<Port, void (*)(Port*)> raised_whatever_happens(&cable.port(end), [](Port* port) {
        if (!port->link_is_up()) port->set_link(true);
    });
    skip_unless(cable.port(end).set_link(false), "the driver cannot lower its link");
    const bool follows = Cable::wait_until([&] { return !cable.port(end ^ 1).link_is_up(); }, 5 * second);
    cable.port(end).set_link(true);
    expect(await_link(cable, end), "the link did not come back");
    expect(follows, "the far end kept its link when this port lowered its own");
    return "the far end loses and regains its link";
}

}  // namespace

std::vector<Cable::Arrival> expect_intact(Cable& cable, unsigned end, const std::vector<Probe>& probes) {
    std::vector<Cable::Arrival> arrivals;
    for (const auto& arrival : cable.exchange(end, probes).arrivals) {
        const std::string& name = probes[arrivals.size()].name;
        if (!arrival) throw Check::Failed(name + " did not arrive");
        expect(arrival->is_intact, "{} arrived changed", name);
        arrivals.push_back(*arrival);
    }
    return arrivals;
}

std::string check_rss_symmetry(Cable& cable, unsigned end) {
    skip_unless(cable.queues(end) > 1, "the port has one RX queue");
    std::vector<Probe> probes;
    for (uint32_t flow = 0; flow < rss_flows; ++flow) {
        const Probe probe = Probe::of_flow(flow, flow % 2 != 0, flow % 4 < 2 ? IPPROTO_TCP : IPPROTO_UDP);
        probes.insert(probes.end(), {probe, probe.reversed(), probe.but("a fragment", [](Probe& p) {
                                         p.part = Probe::Part::later_fragment;
                                     })});
    }
    const auto arrivals = expect_intact(cable, end, probes);
    const Parser parser({}, 0, true);
    for (size_t i = 0; i < probes.size(); ++i) {
        ParsedPacket parsed;
        parser.parse(probes[i / 3 * 3].frame(0), 0, parsed);
        const unsigned owner = cable.ownership().owner(parsed.address_fold);
        expect(arrivals[i].queue == owner, "{} came on queue {}, and its flow belongs on {}", probes[i].name,
               arrivals[i].queue, owner);
    }
    return "both directions and the fragments of each flow reach its core";
}

std::vector<Check> first_checks() {
    constexpr const char* slower =
        "The appliance works, but packets cross between its RX cores. Update the NIC's firmware";
    return {{"link", check_link, "Cable the two ports to each other, and give both the same speed and FEC"},
            {"frames", check_frames,
             "Do not put this port inline. Try another cable, and update the NIC's firmware"},
            {"vlans", check_vlans,
             "Turn off VLAN stripping and filtering in the NIC. A virtual function may not allow that"},
            {"jumbo frames", check_jumbo,
             "Set mtu = 1500 on the ports, and use them only on a link without jumbo frames"},
            {"checksums", check_checksums,
             "Suricata could be misled through this port. Update the NIC's firmware before you use it"},
            {"rss symmetry", check_rss_symmetry, slower},
            {"rss spread", check_rss_spread, slower}};
}

std::vector<Check> last_checks() {
    return {{"loss counters", check_loss_counters,
             "idslbctl status cannot see all that this NIC loses. Watch the switch's counters beside it"},
            {"rate", check_rate,
             "Check the cable, the FEC setting and the PCIe slot. idslbctl doctor checks the slot"},
            {"link propagation", check_link_propagation,
             "Switches will not see a dead appliance. On ConnectX, run mstconfig -d DEVICE set "
             "KEEP_ETH_LINK_UP_P1=0 KEEP_ETH_LINK_UP_P2=0, and reboot"}};
}

}  // namespace idslb
