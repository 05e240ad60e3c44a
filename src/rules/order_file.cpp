#include "rules/order_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <filesystem>
#include <map>
#include <set>

#include "base/checked_lines.hpp"
#include "base/error.hpp"
#include "base/fd.hpp"
#include "base/json.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "rules/filter.hpp"
#include "rules/order_record.hpp"

namespace idslb {
namespace {

constexpr size_t max_order_file_bytes = size_t{256} << 20;

Json record_of(std::string_view line) {
    return record_of_checked_line(line, 8 * Filter::max_text);
}

// Adds up the file's changes.
class OrderHistory {
public:
    void apply(Order change) {
        const auto [place, is_new] = places_.try_emplace(change.key(), orders_.size());
        const bool amends = !is_new && change.kind == Order::batch && orders_[place->second].until != 0;
        if (amends && !change.addresses.empty()) return amend(place->second, change);
        if (!is_new) orders_[std::exchange(place->second, orders_.size())].until = 0;
        orders_.push_back(std::move(change));
        if (orders_.back().kind == Order::batch) amend(place->second, orders_.back());
    }

    std::vector<Order> in_force(Nanoseconds now, std::string_view boot) && {
        for (const auto& [place, addresses] : batches_)
            orders_[place].addresses.assign(addresses.begin(), addresses.end());
        std::erase_if(orders_, [now, boot](const Order& order) {
            if (order.ends_with_boot()) return boot.empty() || order.boot != boot;
            return order.until <= now || (order.kind == Order::batch && order.addresses.empty());
        });
        return std::move(orders_);
    }

private:
    void amend(size_t place, const Order& change) {
        std::set<Prefix>& addresses = batches_[place];
        for (const Prefix& prefix : change.addresses) {
            if (change.until != 0) {
                addresses.insert(addresses.end(), prefix);
            } else {
                addresses.erase(prefix);
            }
        }
    }

    std::vector<Order> orders_;
    std::map<std::string, size_t> places_;        // by key
    std::map<size_t, std::set<Prefix>> batches_;  // by place
};

// The room that is set aside lets orders be added and ended after the disk has filled.
void write_through(const Fd& file, const std::string& text, const std::string& path) {
    constexpr off_t reserve = 1 << 20;
    if (!file) throw_errno("cannot write " + path);
    errno = ENOSPC;  // what a short write means
    if (write(file.get(), text.data(), text.size()) != std::ssize(text) || fdatasync(file.get()) != 0)
        throw_errno("cannot write " + path);
    (void)fallocate(file.get(), FALLOC_FL_KEEP_SIZE, lseek(file.get(), 0, SEEK_CUR), reserve);
}

}  // namespace

std::string this_boot() {
    return read_line("/proc/sys/kernel/random/boot_id");
}

StoredOrders parse_orders(std::string_view text, Nanoseconds now, std::string_view boot) {
    std::vector<std::string_view> lines = split(text, '\n');
    // A last line with no end was cut off before anyone was told that it was stored.
    const bool is_cut_off = !lines.back().empty();
    lines.pop_back();
    StoredOrders stored;
    const Json header = lines.empty() ? Json() : record_of(lines.front());
    if (!header.contains("format")) {
        stored.damage = "its first line is damaged";
    } else if (header["format"] == 1) {
        stored.format = 1;
    } else if (header["format"] != order_format) {
        stored.damage =
            fmt::format("it is of a later format than {}, which this release reads", order_format);
        return stored;
    }

    OrderHistory history;
    for (size_t number = 1; number < lines.size(); ++number) {
        auto order = order_of(record_of(lines[number]));
        if (!order) {
            if (stored.damage.empty()) stored.damage = fmt::format("line {} is damaged", number + 1);
            continue;
        }
        stored.weight += order->weight();
        history.apply(*std::move(order));
    }
    stored.orders = std::move(history).in_force(now, boot);
    stored.can_append = stored.damage.empty() && !is_cut_off;
    return stored;
}

std::string format_orders(std::span<const Order> orders, bool with_header) {
    std::string text = with_header ? checked_line_of({{"format", order_format}}) : "";
    for (const Order& order : orders) {
        for (const Json& record : records_of(order)) text += checked_line_of(record);
    }
    return text;
}

StoredOrders read_order_file(const std::string& path) {
    StoredOrders stored;
    if (access(path.c_str(), F_OK) != 0) return stored;
    try {
        stored =
            parse_orders(read_text_file(path, max_order_file_bytes), read_clock(CLOCK_REALTIME), this_boot());
    } catch (const InputError& error) {
        stored.damage = error.what();
    }
    if (stored.damage.empty()) return stored;
    // A link needs no room on the disk, and the orders stay under the old name until they are written anew.
    const std::string aside = fmt::format("{}.damaged-{}", path, time(nullptr));
    log::warning("cannot use all of {}: {}. {} orders were read from it, and {}", path, stored.damage,
                 stored.orders.size(),
                 link(path.c_str(), aside.c_str()) == 0 ? "it is set aside as " + aside
                                                        : "it cannot be set aside: " + error_text());
    return stored;
}

void append_to_order_file(const std::string& path, std::span<const Order> changes) {
    write_through(Fd(::open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC)), format_orders(changes, false),
                  path);
}

void replace_order_file(const std::string& path, std::span<const Order> orders) {
    const std::filesystem::path folder = std::filesystem::path(path).parent_path();
    std::error_code shows_below;
    std::filesystem::create_directories(folder, shows_below);
    const std::string next = path + ".new";
    const std::string text = format_orders(orders, true);
    try {
        write_through(Fd(::open(next.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0640)),
                      text, path);
        if (rename(next.c_str(), path.c_str()) != 0) throw_errno("cannot write " + path);
    } catch (const std::exception&) {
        unlink(next.c_str());
        throw;
    }
    fsync(Fd(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)).get());
}

}  // namespace idslb
