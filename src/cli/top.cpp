#include "cli/top.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/pinned.hpp"
#include "base/text.hpp"
#include "cli/request.hpp"

#define NCURSES_NOMACROS
#include <curses.h>

namespace idslb {
namespace {

Json take_sample(const std::string& appliance) {
    Json flows = ask_appliance(appliance, {{"command", "flow-rates"}, {"limit", "100"}}).at("flows");
    return {{"status", ask_appliance(appliance, {{"command", "status"}})}, {"flows", std::move(flows)}};
}

// ncurses also puts the terminal back after a signal.
class Screen : Pinned {
public:
    Screen() {
        for (const char* name : {"LINES", "COLUMNS"}) unsetenv(name);  // they would fix the size
        if (newterm(nullptr, stdout, stdin) == nullptr)
            throw InputError("cannot use this terminal. Check TERM, or pipe the output for one sample");
        cbreak();
        noecho();
        curs_set(0);
    }
    ~Screen() { endwin(); }

    static void draw(const Json& sample, const std::string& failure) {
        const std::vector<std::string> lines =
            failure.empty() ? lines_of_top(sample, static_cast<size_t>(COLS), static_cast<size_t>(LINES))
                            : std::vector{"!! " + printable(failure), std::string("Trying again; q quits.")};
        werase(stdscr);
        for (int row = 0; row < std::ssize(lines); ++row) {
            const std::string& line = lines[row];
            const bool is_heading = row == 0 || lines[row - 1].empty();
            wattrset(stdscr, line.starts_with("!!") ? A_REVERSE : is_heading ? A_BOLD : A_NORMAL);
            mvwaddnstr(stdscr, row, 0, line.c_str(), COLS);
        }
        wrefresh(stdscr);
    }
};

}  // namespace

int show_top(const std::string& appliance) {
    Json sample = take_sample(appliance);
    std::string failure;
    const Screen screen;
    for (Nanoseconds due = monotonic_time() + second;;) {
        Screen::draw(sample, failure);
        wtimeout(stdscr, static_cast<int>((due - std::min(due, monotonic_time())) / millisecond) + 1);
        const int key = wgetch(stdscr);
        if (key == 'q' || key == 'Q' || isatty(STDIN_FILENO) == 0) return 0;
        if (monotonic_time() < due) continue;
        // It outlasts a restart of the appliance. A large table is scanned less often.
        const Nanoseconds start = monotonic_time();
        try {
            sample = take_sample(appliance);
            failure.clear();
        } catch (const std::runtime_error& error) {
            failure = error.what();
        }
        due = start + std::clamp(4 * (monotonic_time() - start), second, 10 * second);
    }
}

Json sample_for_top(const Arguments& arguments) {
    take_sample(appliance_name(arguments));
    sleep_for(second);
    return take_sample(appliance_name(arguments));
}

void print_top(const Json& sample) {
    for (const std::string& line : lines_of_top(sample, 120, 50)) fmt::print("{}\n", line);
}

}  // namespace idslb
