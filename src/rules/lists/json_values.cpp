#include "rules/lists/json_values.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <istream>

#include "base/json.hpp"
#include "base/text.hpp"

namespace idslb {
namespace {

constexpr size_t deepest_json = 32;
constexpr size_t longest_json_key = 256;

// The JSON library tells no positions, so the stream that it reads from does.
class LineCounter : public std::streambuf {
public:
    explicit LineCounter(std::string_view text) : counted_(text.data()) {
        char* const start = const_cast<char*>(text.data());
        setg(start, start, start + text.size());
    }

    // Of the last character that was read.
    size_t line() {
        const char* const last = std::max<const char*>(gptr() - 1, counted_);
        line_ += static_cast<size_t>(std::count(std::exchange(counted_, last), last, '\n'));
        return line_;
    }

private:
    const char* counted_;
    size_t line_ = 1;
};

class JsonValues : public Json::json_sax_t {
public:
    JsonValues(LineCounter& input, const std::string& path, const TakeValue& take)
        : input_(input), path_(path), take_(take) {}

    bool null() override { return give(""); }
    bool boolean(bool value) override { return give(value ? "true" : "false"); }
    bool number_integer(number_integer_t value) override { return give(std::to_string(value)); }
    bool number_unsigned(number_unsigned_t value) override { return give(std::to_string(value)); }
    bool number_float(number_float_t, const string_t& text) override { return give(text); }
    bool string(string_t& text) override { return give(trim(text)); }
    bool binary(binary_t&) override { return true; }
    bool start_object(size_t) override { return enter(); }
    bool start_array(size_t) override { return enter(); }
    bool end_object() override { return leave(); }
    bool end_array() override { return leave(); }

    bool key(string_t& name) override {
        field_.resize(outer_lengths_.back());
        // Some feeds file each record under its number, which makes it no other field.
        if (parse_number<uint64_t>(name)) return true;
        if (!field_.empty()) field_ += '.';
        field_.append(name, 0, longest_json_key);
        return true;
    }

    bool parse_error(size_t, const std::string&, const Json::exception& error) override {
        // The library's own line starts again with each document.
        const std::string_view text = error.what();
        const size_t cause = text.find(": ");
        throw ListError(path_, input_.line(),
                        fmt::format("the JSON is broken or cut short: {}",
                                    as_ascii(text.substr(cause == std::string::npos ? 0 : cause + 2, 160))));
    }

private:
    bool give(std::string_view text) {
        take_({field_, 0, text, input_.line()});
        return true;
    }

    bool enter() {
        if (outer_lengths_.size() == deepest_json)
            throw ListError(path_, input_.line(),
                            fmt::format("the JSON nests deeper than {} levels", deepest_json));
        outer_lengths_.push_back(field_.size());
        return true;
    }

    bool leave() {
        field_.resize(outer_lengths_.back());
        outer_lengths_.pop_back();
        return true;
    }

    LineCounter& input_;
    const std::string& path_;
    const TakeValue& take_;
    std::string field_;
    std::vector<size_t> outer_lengths_;  // of the field, where each open object or array began
};

}  // namespace

bool is_json_list(std::string_view text) {
    return trim(text).starts_with('{') || trim(text).starts_with('[');
}

void for_each_json_value(std::string_view text, const std::string& path, const TakeValue& take) {
    LineCounter input(text);
    std::istream stream(&input);
    JsonValues values(input, path, take);
    while ((stream >> std::ws).peek() != EOF)
        Json::sax_parse(stream, &values, Json::input_format_t::json, false);
}

}  // namespace idslb
