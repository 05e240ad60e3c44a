#include "record/query.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <ranges>
#include <set>

#include "base/error.hpp"
#include "record/recording.hpp"
#include "rules/simple_filter.hpp"

namespace idslb {

namespace {

// Packets are stored as they settle, which is nearly the order that they came in.
class Output {
public:
    Output(FILE* file, const std::vector<std::string>& ports) : file_(file) {
        write(pcapng::write_header({"dpdk-ids-lb query", ports}));
    }

    void add(const pcapng::Packet& packet) {
        constexpr size_t window = 64 << 20;
        std::vector<uint8_t>& block = held_.emplace(packet.arrival, pcapng::size_of(packet))->second;
        pcapng::write_packet(packet, block.data());
        held_bytes_ += block.size();
        release(window);
    }
    void release(size_t keep) {
        for (; held_bytes_ > keep; held_.erase(held_.begin())) {
            write(held_.begin()->second);
            held_bytes_ -= held_.begin()->second.size();
        }
        if (keep == 0 && fflush(file_) != 0) throw_errno("cannot write the packets");
    }

private:
    void write(Bytes bytes) {
        if (fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size())
            throw_errno("cannot write the packets");
    }

    FILE* file_;
    std::multimap<uint64_t, std::vector<uint8_t>> held_;
    size_t held_bytes_ = 0;
};

// Goes through one folder's chunks, oldest first, with one file open at a time.
class FolderCursor {
public:
    struct Place {
        uint64_t offset;
        uint64_t length;
        Nanoseconds first_time;
    };

    explicit FolderCursor(std::span<const std::string> paths) : paths_(paths) {}

    // Moves on to files that have a wanted chunk, if this one has none left. Returns the bytes of those.
    uint64_t refill(IndexKeys& keys, const std::function<bool(const IndexEntry&)>& is_wanted) {
        uint64_t stored = 0;
        for (; places.empty() && !paths_.empty(); paths_ = paths_.subspan(1)) {
            recording = Recording::open(paths_.front());
            if (!recording) continue;
            stored += recording->for_each_entry(keys, [&](const IndexEntry& entry) {
                if (is_wanted(entry)) places.push_back({entry.offset, entry.length, entry.first_time});
            });
        }
        return stored;
    }
    Nanoseconds next_time() const { return places.front().first_time; }

    std::optional<Recording> recording;
    std::deque<Place> places;

private:
    std::span<const std::string> paths_;
};

class Search {
public:
    explicit Search(const Query& query) : query_(query), keys_(query.tunnels) {
        const auto patterns = query.flow ? std::vector{*query.flow} : patterns_of_filter(query.filter.text);
        for (const FlowPattern& pattern : patterns.value_or(std::vector<FlowPattern>(1)))
            alternatives_.push_back(keys_.of(pattern));
        for (const std::string& path : query.files | std::views::join) {
            const auto recording = Recording::open(path);
            for (const std::string& port :
                 recording ? recording->header().ports : std::vector<std::string>()) {
                if (std::ranges::count(ports, port) == 0) ports.push_back(port);
            }
        }
        if (ports.empty()) ports.emplace_back("none");
    }

    // Visits the packets, within the times, of the chunks that can hold a match.
    void scan(const std::function<void(const pcapng::Packet&)>& visit) {
        result.bytes_stored = 0;
        std::vector<FolderCursor> cursors(query_.files.begin(), query_.files.end());
        for (;;) {
            for (FolderCursor& cursor : cursors)
                result.bytes_stored +=
                    cursor.refill(keys_, [this](const IndexEntry& entry) { return can_match(entry); });
            std::erase_if(cursors, [](const FolderCursor& cursor) { return cursor.places.empty(); });
            if (cursors.empty()) return;
            FolderCursor& oldest = *std::ranges::min_element(cursors, {}, &FolderCursor::next_time);
            scan_chunk(oldest.recording.value(), oldest.places.front(), visit);
            oldest.places.pop_front();
        }
    }

    // Calls `visit` if a layer of the packet is the query's flow.
    void find_flow(Bytes frame, const std::function<void(const ParsedPacket&)>& visit) const {
        keys_.for_each_layer(frame, [&](const ParsedPacket& layer) {
            const auto fits = [&](unsigned sender) {
                return query_.flow->intersect(FlowPattern::of(layer.name(), sender)).has_value();
            };
            if (!layer.has(ParsedPacket::not_ip) && (fits(0) || fits(1))) visit(layer);
        });
    }

    // A first pass, for what the flow's packets say of others: its datagrams, and where it ends.
    void learn_flow() {
        std::optional<uint32_t> own_syn;
        scan([&](const pcapng::Packet& packet) {
            find_flow(packet.frame, [&](const ParsedPacket& layer) {
                if (layer.has(ParsedPacket::fragmented))
                    datagrams_.insert(layer.details.fragments[0].datagram);
                if (!tcp::is_syn(layer.tcp_flags)) return;
                const uint32_t sequence = be32(packet.frame, layer.transport_offset + 4U);
                if (packet.time <= query_.flow_seen) own_syn = sequence;
                if (packet.time > query_.flow_seen && sequence != own_syn)
                    flow_end_ = std::min(flow_end_, packet.time);
            });
        });
        for (const uint64_t datagram : datagrams_) alternatives_.push_back({datagram});
    }

    bool is_of_flow(const pcapng::Packet& packet) const {
        bool found = false;
        find_flow(packet.frame, [&found](const ParsedPacket&) { found = true; });
        keys_.for_each_layer(packet.frame, [&](const ParsedPacket& layer) {
            found |= layer.has(ParsedPacket::fragmented) &&
                     datagrams_.contains(layer.details.fragments[0].datagram);
        });
        return found && packet.time < flow_end_;
    }

    std::vector<std::string> ports;
    QueryResult result;

private:
    void scan_chunk(Recording& recording, const FolderCursor::Place& place,
                    const std::function<void(const pcapng::Packet&)>& visit) {
        std::vector<uint32_t> numbers;
        for (const std::string& port : recording.header().ports)
            numbers.push_back(static_cast<uint32_t>(std::ranges::find(ports, port) - ports.begin()));
        result.bytes_read += place.length;
        Bytes rest = recording.read(place.offset, place.length);
        for (Bytes block = pcapng::take_block(rest); !block.empty(); block = pcapng::take_block(rest)) {
            auto packet = pcapng::read_packet(block);
            if (!packet || packet->time < query_.from || packet->time > query_.to ||
                packet->port >= numbers.size())
                continue;
            packet->port = numbers[packet->port];
            visit(*packet);
        }
    }

    bool can_match(const IndexEntry& entry) const {
        const auto holds_all = [&entry](const std::vector<uint64_t>& keys) {
            return std::ranges::all_of(keys, [&entry](uint64_t key) { return entry.may_hold(key); });
        };
        return entry.last_time >= query_.from && entry.first_time <= query_.to &&
               std::ranges::any_of(alternatives_, holds_all);
    }

    const Query& query_;
    IndexKeys keys_;
    std::vector<std::vector<uint64_t>> alternatives_;
    std::set<uint64_t> datagrams_;
    Nanoseconds flow_end_ = UINT64_MAX;
};

}  // namespace

QueryResult run_query(const Query& query, const std::function<FILE*()>& open_output) {
    const PacketTest test(query.filter, query.reach, query.tunnels);
    Search search(query);
    Output output(open_output(), search.ports);
    if (query.flow) search.learn_flow();
    search.scan([&](const pcapng::Packet& packet) {
        if (!(query.flow ? search.is_of_flow(packet) : test.matches(packet.frame))) return;
        output.add(packet);
        ++search.result.packets;
    });
    output.release(0);
    return search.result;
}

}  // namespace idslb
