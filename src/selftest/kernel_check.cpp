// The check of what appliance_down = "pass" needs. It runs once DPDK has closed the ports.
#include "dpdk/kernel_interface.hpp"
#include "dpdk/kernel_queue.hpp"
#include "dpdk/wire_ports.hpp"
#include "selftest/checks.hpp"
#include "wire/wire_table.hpp"

namespace idslb {
namespace {

constexpr uint32_t longest_probe = 2048;

// The probes that come back to the port that sent them.
class Echoes {
public:
    explicit Echoes(const WirePort& port) : queue_(port.interface, 256, 0, longest_probe) {
        queue_.socket().set(SOL_PACKET, PACKET_IGNORE_OUTGOING, 1);
        queue_.socket().bind(static_cast<int>(port.index), ETH_P_ALL);
    }

    void send(const Data& frame) const {
        Data message(sizeof(OffloadHeader));
        message.insert(message.end(), frame.begin(), frame.end());
        ::send(queue_.socket().get(), message.data(), message.size(), 0);
    }

    size_t count(const Data& frame) {
        while (const size_t length = queue_.next_length()) {
            Data& arrived = arrived_.emplace_back(length);
            arrived.resize(queue_.take(arrived.data()).length);
        }
        return std::ranges::count(arrived_, frame);
    }

private:
    KernelQueue queue_;
    std::vector<Data> arrived_;
};

std::string try_forwarding(const std::vector<WirePort>& ports, unsigned end, const std::string& name) {
    const Probe blocked = Probe::of_flow(1);
    const Probe plain = Probe::of_flow(2);
    const Probe tagged = plain.but("a tagged frame", [](Probe& probe) { probe.tags = {{Probe::dot1q, 7}}; });

    // The port forwards to itself. Forwarding to the other end of its own cable would make a loop.
    Nftables nft;
    WireTable table(nft, name, false);
    const KernelRule block{.addresses_key = "probe", .timed = {{blocked.hosts[0]}}};
    table.plan({{{ports[end].interface, 0, 0, ports[end].index}}, {.rules = {block}}});
    while (!table.is_done()) table.take_step();

    Echoes echoes(ports[end ^ 1]);
    // A port may show its link before it can send.
    const bool is_forwarded = Cable::wait_until([&, frame = plain.frame(0)] {
        echoes.send(frame);
        sleep_for(10 * millisecond);
        return echoes.count(frame) != 0;
    });
    expect(is_forwarded, "the kernel forwarded no frame");
    echoes.send(blocked.frame(1));
    echoes.send(tagged.frame(2));
    expect(Cable::wait_until([&] { return echoes.count(tagged.frame(2)) != 0; }),
           "a tagged frame was lost or changed");
    expect(echoes.count(blocked.frame(1)) == 0, "a blocked address was forwarded");
    return "it forwards with no packet path, and keeps a block";
}

}  // namespace

std::string check_kernel_forwarding(const Settings& settings, const RuntimeFolder& folder, unsigned end) {
    std::vector<PortSettings> sides = kernel_sides_of(settings);
    skip_unless(sides.size() == 2, "the port has no kernel interface");
    const auto restore = [](const RuntimeFolder* notes) { InterfaceKnobs::restore_all(notes->path()); };
    const std::unique_ptr<const RuntimeFolder, decltype(restore)> restored_whatever_happens(&folder);
    std::deque<KernelInterface> interfaces;
    for (PortSettings& side : sides) {
        side.stays_up = true;
        interfaces.emplace_back(side, true, folder.path()).prepare();
    }
    const auto has_link = [&] { return std::ranges::all_of(interfaces, &KernelInterface::has_carrier); };
    expect(Cable::wait_until(has_link, 20 * second), "the kernel's interfaces got no link");
    try {
        return try_forwarding(wire_ports_of(sides), end, folder.name());
    } catch (const std::runtime_error& error) {
        if (Cable::interrupted != 0) throw;
        throw Check::Failed(error.what());
    }
}

}  // namespace idslb
