#include "base/time_text.hpp"

#include <fmt/chrono.h>

#include "base/text.hpp"
#include "base/units.hpp"

namespace idslb {

namespace {

// Takes `lead`, which is one of its characters or empty, and then so many digits.
std::optional<int> take_field(std::string_view& text, std::string_view lead, size_t digits) {
    const size_t start = lead.empty() ? 0 : 1;
    if (text.size() < start + digits || (start != 0 && lead.find(text[0]) == std::string_view::npos))
        return std::nullopt;
    const auto value = parse_number<unsigned>(text.substr(start, digits));
    if (value) text.remove_prefix(start + digits);
    return value;
}

Nanoseconds take_fraction(std::string_view& text) {
    Nanoseconds fraction = 0;
    if (!text.starts_with('.')) return 0;
    text.remove_prefix(1);
    for (Nanoseconds weight = second / 10; const auto digit = take_field(text, "", 1); weight /= 10)
        fraction += *digit * weight;
    return fraction;
}

std::optional<Nanoseconds> parse_calendar_time(std::string_view text) {
    std::tm fields{};
    fields.tm_year = take_field(text, "", 4).value_or(0) - 1900;
    fields.tm_mon = take_field(text, "-", 2).value_or(0) - 1;
    fields.tm_mday = take_field(text, "-", 2).value_or(0);
    fields.tm_hour = take_field(text, "t ", 2).value_or(0);
    fields.tm_min = take_field(text, ":", 2).value_or(0);
    fields.tm_sec = take_field(text, ":", 2).value_or(0);
    const Nanoseconds fraction = take_fraction(text);
    std::tm checked = fields;
    time_t seconds = timegm(&checked);
    if (fields.tm_year < 70 || fields.tm_year > 600 || checked.tm_mon != fields.tm_mon ||
        checked.tm_mday != fields.tm_mday || fields.tm_min > 59 || fields.tm_sec > 60)
        return std::nullopt;

    if (text.empty()) {
        fields.tm_isdst = -1;
        seconds = mktime(&fields);
    } else if (text != "z") {
        const int sign = text[0] == '-' ? -1 : 1;
        const auto hours = take_field(text, "+-", 2);
        const int minutes = take_field(text, text.starts_with(':') ? ":" : "", 2).value_or(0);
        if (!hours || *hours > 23 || minutes > 59 || !text.empty()) return std::nullopt;
        seconds -= sign * (*hours * 3600 + minutes * 60);
    }
    return static_cast<Nanoseconds>(std::max<time_t>(seconds, 0)) * second + fraction;
}

}  // namespace

std::optional<Nanoseconds> parse_time(std::string_view text, Nanoseconds now) {
    const std::string lower = lowercase(trim(text));
    if (lower == "now") return now;
    if (lower.size() >= 10 && lower[4] == '-') return parse_calendar_time(lower);
    const auto age = parse_duration(
        trim(std::string_view(lower).substr(0, lower.ends_with("ago") ? lower.size() - 3 : lower.size())));
    return age && *age <= now ? std::optional(now - *age) : std::nullopt;
}

std::string format_time(Nanoseconds time) {
    return fmt::format("{:%Y-%m-%dT%H:%M:%S}.{:03}Z", fmt::gmtime(static_cast<time_t>(time / second)),
                       time % second / millisecond);
}

std::string format_eve_time(Nanoseconds time) {
    return fmt::format("{0:%Y-%m-%dT%H:%M:%S}.{1:06}{0:%z}",
                       fmt::localtime(static_cast<time_t>(time / second)), time % second / microsecond);
}

}  // namespace idslb
