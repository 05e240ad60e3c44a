#pragma once

#include <vector>

#include "rules/lists/values.hpp"

namespace idslb {

// Which columns or keys of a list file hold its entries.
class FieldChoice {
public:
    // Those of list_fields, or else the only one with entries. Throws ListError if that leaves a doubt.
    FieldChoice(const ListValues& values, const ListSearch& search);

    bool takes(const ListValue& value) const;
    // Both are 0 for none. The first is of the file's first value, and the second of an unnamed choice.
    size_t first_line() const { return first_line_; }
    size_t column() const { return holders_.size() == 1 && wanted_.empty() ? holders_.front().column : 0; }
    // Without list_fields: a field that is named as the lengths of networks are, and holds one. Empty if none
    // is.
    const std::string& length_field() const { return length_field_; }

private:
    // A field that has entries and is not in list_fields.
    struct Holder {
        std::string field;
        size_t column;
        size_t line;

        bool has(const ListValue& value) const { return value.column == column && value.field == field; }
    };

    void note_holder(const ListValue& value);
    std::string describe_holders() const;

    std::span<const std::string> wanted_;
    std::vector<Holder> holders_;
    size_t first_line_ = 0;
    std::string length_field_;
};

// Whether any of list_fields is in the file.
bool has_any_field(const ListValues& values, std::span<const std::string> fields);

}  // namespace idslb
