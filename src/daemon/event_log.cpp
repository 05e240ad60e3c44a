#include "daemon/event_log.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <pwd.h>
#include <sys/stat.h>

#include "api/flow_json.hpp"
#include "base/error.hpp"
#include "base/fd.hpp"
#include "base/text.hpp"
#include "base/time_text.hpp"
#include "packet/community_id.hpp"

namespace idslb {
namespace {

Fd open_event_log(const std::string& path) {
    return Fd(::open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC, 0640));
}

// A full disk can have left half a line.
bool ends_in_mid_line(const Fd& file) {
    const off_t size = lseek(file.get(), 0, SEEK_END);
    char last = '\n';
    return size > 0 && pread(file.get(), &last, 1, size - 1) == 1 && last != '\n';
}

Json name_of_user(uid_t user) {
    passwd entry{};
    passwd* found = nullptr;
    std::array<char, 4096> buffer{};
    getpwuid_r(user, &entry, buffer.data(), buffer.size(), &found);
    return found != nullptr ? std::string(found->pw_name) : std::to_string(user);
}

std::string protocol_in_eve(const FlowName& name) {
    if (name.key.protocol() == IPPROTO_ICMPV6) return "IPv6-ICMP";
    std::string text = name.protocol();
    std::ranges::transform(text, text.begin(), [](unsigned char letter) { return std::toupper(letter); });
    return text;
}

}  // namespace

// All that the other thread needs.
struct EventLog::Batch {
    std::vector<std::pair<Nanoseconds, Json>> own;  // the control thread's events
    std::vector<FlowNews::Item> news;
    std::map<RuleId, std::string> rules;
    std::vector<std::string> links;
    std::string appliance;
    uint16_t seed = 0;

    void describe(const FlowNews::Item& item, Json& line, Json& details) const {
        static constexpr auto states =
            std::to_array<std::string_view>({"", "inspected", "orphaned", "bypassed", "blocked"});
        line["in_iface"] = links.at(item.name.key.link());
        line.update(describe_flow(item.name, item.sender));
        line["proto"] = protocol_in_eve(item.name);
        if (line["vlan"].empty()) line.erase("vlan");
        if (line["tunnel_depth"] == 0) line.erase("tunnel_depth");
        if (const auto id = community_id(item.name, seed)) {
            line["community_id"] = *id;
        } else {
            for (const char* key : {"src_port", "dest_port"}) line.erase(key);
        }
        details["action"] = FlowNews::kind_names.at(static_cast<size_t>(item.kind));
        if (item.before != FlowState::unused) details["was"] = states.at(static_cast<size_t>(item.before));
        if (item.cause != Cause::none) {
            details["cause"] = cause_names.at(static_cast<size_t>(item.cause));
        } else if (item.kind == FlowNews::Kind::forgiven) {
            details["cause"] = name_of_drop_reason(item.drop_reason);
        }
        if (rules.contains(item.rule)) details["rule"] = rules.at(item.rule);
        if (item.signature != 0) details["signature_id"] = item.signature;
    }

    std::string text() {
        const Nanoseconds to_wall_time = read_clock(CLOCK_REALTIME) - monotonic_time();
        std::multimap<Nanoseconds, std::string> lines;
        const auto add = [&](Nanoseconds time, const auto& fill) {
            Json line{{"timestamp", format_eve_time(time + to_wall_time)}, {"event_type", "idslb"}};
            Json details{{"appliance", appliance}};
            fill(line, details);
            line["idslb"] = std::move(details);
            lines.emplace(time, line.dump(-1, ' ', true, Json::error_handler_t::replace) + "\n");
        };
        for (const auto& event : own) {
            add(event.first, [&event](Json&, Json& details) {
                details.update(event.second);
                for (const char* key : {"user", "login_user"}) {
                    if (details.contains(key)) details[key] = name_of_user(details[key]);
                }
            });
        }
        for (const FlowNews::Item& item : news)
            add(item.time, [&](Json& line, Json& details) { describe(item, line, details); });
        std::string all;
        for (const auto& [time, line] : lines) all += line;
        return all;
    }
};

void EventLog::check(const std::string& path) {
    if (!path.empty() && !open_event_log(path))
        throw InputError(fmt::format("cannot write {}: {}. Check log.events", path, error_text()));
}

EventLog::EventLog(EventLoop& loop, const Settings& settings, Datapath& datapath)
    : loop_(loop),
      settings_(settings),
      datapath_(datapath),
      next_(std::make_shared<Batch>()),
      disk_(loop),
      flushing_(loop.every(100 * millisecond, [this] { flush(); })) {}

void EventLog::add(Json details, TokenBucket& allowance) {
    if (settings_.event_log.empty()) return;
    if (next_->own.size() < FlowNews::capacity && allowance.take(monotonic_time())) {
        next_->own.emplace_back(monotonic_time(), std::move(details));
    } else {
        ++left_out_;
    }
}

void EventLog::note_command(const Json& request, std::string_view way, const std::optional<ucred>& sender) {
    if (settings_.event_log.empty()) return;
    Json details{{"action", "command"}, {"command", request.at("command")}, {"by", way}};
    for (const auto& [key, value] : request.items()) {
        if (key != "command") details["request"][key] = value;
    }
    if (sender) {
        details.update({{"user", sender->uid}, {"uid", sender->uid}, {"pid", sender->pid}});
        // Who logged in, which sudo does not change.
        const auto login = parse_number<uid_t>(read_line(fmt::format("/proc/{}/loginuid", sender->pid)));
        if (login && *login != static_cast<uid_t>(-1)) details["login_user"] = *login;
    }
    add(std::move(details), commands_);
}

void EventLog::note_failure(const std::string& command, const std::string& error) {
    add({{"action", "command_failed"}, {"command", command}, {"error", error}}, commands_);
}

void EventLog::note_run_out(const Order& order) {
    Json details{{"action", "order_ended"}, {"order", order.action_name()}};
    details.update(order.describe_subject());
    add(std::move(details), endings_);
}

void EventLog::flush() {
    if (settings_.event_log.empty()) problem_.clear();
    if (settings_.event_log.empty() || is_writing_ || !seed_) return;
    FlowNews::Batch news = datapath_.take_news();
    left_out_ += news.left_out;
    const uint64_t events = next_->own.size() + news.items.size();
    const uint64_t unreported = left_out_ - reported_;
    if (events + unreported == 0) return;

    const std::shared_ptr<Batch> batch = std::exchange(next_, std::make_shared<Batch>());
    if (unreported != 0)
        batch->own.emplace_back(monotonic_time(), Json{{"action", "left_out"}, {"events", unreported}});
    batch->news = std::move(news.items);
    for (const Rule& rule : datapath_.snapshot().rules.rules) batch->rules[rule.id] = rule.name;
    batch->links = settings_.links;
    batch->appliance = settings_.name;
    batch->seed = *seed_;
    is_writing_ = true;
    disk_.run(
        [batch, path = settings_.event_log, has_failed = !problem_.empty()] {
            std::string text = batch->text();
            const Fd file = open_event_log(path);
            if (!file) throw_errno("cannot write " + path);
            if (has_failed && ends_in_mid_line(file)) text.insert(0, "\n");
            errno = ENOSPC;  // what a short write means
            if (write(file.get(), text.data(), text.size()) != std::ssize(text))
                throw_errno("cannot write " + path);
        },
        [this, events, unreported] {
            written_ += events;
            reported_ += unreported;
            is_writing_ = false;
            problem_.clear();
        },
        [this, events](const std::exception& error) {
            left_out_ += events;
            is_writing_ = false;
            problem_ = std::string("events are being lost: ") + error.what();
        });
}

void EventLog::finish() {
    const auto is_done = [this] { return !is_writing_; };
    flushing_.reset();
    if (settings_.event_log.empty()) return;
    loop_.run_until([&] { return is_done() && seed_; }, 2 * second, millisecond);
    seed_ = seed_.value_or(0);
    flush();
    loop_.run_until(is_done, 2 * second, millisecond);
}

}  // namespace idslb
