#pragma once

#include <map>
#include <string>
#include <vector>

namespace idslb {

struct Option {
    const char* name;   // "config,c" gives it a short form
    const char* value;  // null for a switch
    const char* help;
};

// A parsed command line. Throws InputError on an unknown, repeated or incomplete option.
class Arguments {
public:
    Arguments(int count, const char* const* values, const std::vector<Option>& options);

    static std::string help_for(const std::vector<Option>& options);

    bool has(const std::string& name) const { return given_.contains(name); }
    std::string get(const std::string& name) const { return has(name) ? given_.at(name) : ""; }
    const std::map<std::string, std::string>& given() const { return given_; }
    const std::vector<std::string>& words() const { return words_; }  // all that is not an option
    const std::string& help() const { return help_; }

private:
    std::map<std::string, std::string> given_;
    std::vector<std::string> words_;
    std::string help_;
};

}  // namespace idslb
