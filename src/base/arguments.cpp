#include "base/arguments.hpp"

#include <boost/program_options.hpp>
#include <sstream>

#include "base/error.hpp"

namespace idslb {

namespace {

namespace po = boost::program_options;

po::options_description description_of(const std::vector<Option>& options) {
    po::options_description known("Options", 100);
    for (const Option& option : options) {
        if (option.value != nullptr) {
            known.add_options()(option.name, po::value<std::string>()->value_name(option.value), option.help);
        } else {
            known.add_options()(option.name, option.help);
        }
    }
    return known;
}

}  // namespace

std::string Arguments::help_for(const std::vector<Option>& options) {
    return (std::ostringstream() << description_of(options)).str();
}

Arguments::Arguments(int count, const char* const* values, const std::vector<Option>& options)
    : help_(help_for(options)) {
    const po::options_description known = description_of(options);
    try {
        // No abbreviations: a later option could change what one means.
        const int style = po::command_line_style::unix_style ^ po::command_line_style::allow_guessing;
        const po::parsed_options parsed =
            po::command_line_parser(count, values).options(known).style(style).run();
        for (const po::option& option : parsed.options) {
            const std::string value = option.value.empty() ? "" : option.value.front();
            if (option.position_key >= 0) {
                words_.push_back(value);
            } else if (!option.value.empty() && value.empty()) {
                throw InputError("--" + option.string_key + " needs a value");
            } else if (!given_.emplace(option.string_key, value).second) {
                throw InputError("--" + option.string_key + " is given twice");
            }
        }
    } catch (const po::error& error) {
        throw InputError(std::string(error.what()) + ". See --help");
    }
}

}  // namespace idslb
