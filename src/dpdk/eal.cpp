#include "dpdk/eal.hpp"

#include <fmt/core.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_lcore.h>
#include <rte_log.h>
#include <rte_malloc.h>
#include <rte_memory.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <mutex>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "dpdk/hugepages.hpp"

namespace idslb {
namespace {

constexpr size_t pinned_megabytes = 16;

std::mutex errors_lock;
std::vector<std::string> errors;

ssize_t take_log_line(void* /*cookie*/, const char* text, size_t size) {
    const std::string_view line = trim({text, size});
    log::write(log::Level::debug, line);
    if (rte_log_cur_msg_loglevel() <= static_cast<int>(RTE_LOG_ERR) && !line.empty()) {
        const std::scoped_lock lock(errors_lock);
        if (errors.size() < 3) errors.emplace_back(line);
    }
    return static_cast<ssize_t>(size);
}

std::vector<std::string> arguments_for(const EalOptions& options) {
    std::vector<std::string> control;
    control.reserve(options.control_cpus.size());
    for (const unsigned cpu : options.control_cpus) control.push_back(std::to_string(cpu));
    std::string lcores = "0@(" + join(control, ",") + ")";
    for (size_t i = 0; i < options.thread_cpus.size(); ++i)
        lcores += fmt::format(",{}@{}", i + 1, options.thread_cpus[i]);

    // One file for all pages: a file for each would take Suricata's descriptors past what select() allows.
    std::vector<std::string> arguments{"dpdk-ids-lb",
                                       "--proc-type=primary",
                                       "--file-prefix",
                                       options.file_prefix,
                                       "--single-file-segments",
                                       "--lcores",
                                       lcores};
#ifdef IDSLB_SANITIZED
    arguments.emplace_back("--base-virtaddr=0x200000000000");  // the usual one lies in ASan's shadow memory
#endif
    bool memory_given = false;
    for (const std::string& argument : options.extra_args)
        memory_given |=
            argument == "-m" || argument.starts_with("--socket-mem") || argument.starts_with("--numa-mem");
    if (!memory_given) arguments.insert(arguments.end(), {"-m", std::to_string(pinned_megabytes)});
    // A bus with no list of its own would take every device that it can.
    const auto is_on_vmbus = [](const std::string& device) { return device.starts_with("vmbus:"); };
    if (std::ranges::all_of(options.pci_devices, is_on_vmbus)) arguments.emplace_back("--no-pci");
    if (options.pci_devices.empty()) arguments.emplace_back("--iova-mode=va");
    for (const std::string& device : options.pci_devices) arguments.insert(arguments.end(), {"-a", device});
    arguments.insert(arguments.end(), options.extra_args.begin(), options.extra_args.end());
    return arguments;
}

// A secondary asks the primary for its vdevs and probes each, which for some drivers reopens files
// or devices that are in use. Workers need no port, so the answer is always "none".
void hide_vdevs_from_secondaries() {
    static constexpr const char* request = "bus_vdev_mp";
    rte_mp_action_unregister(request);
    rte_mp_action_register(request, [](const rte_mp_msg* asked, const void* peer) {
        rte_mp_msg reply{};
        std::strcpy(reply.name, request);  // NOLINT(clang-analyzer-security.insecureAPI.strcpy)
        reply.len_param = asked->len_param;
        return rte_mp_reply(&reply, static_cast<const char*>(peer));
    });
}

}  // namespace

Eal::Eal(const EalOptions& options) : file_prefix_(options.file_prefix) {
    remove_eal_files(file_prefix_);
    require_hugepages(pinned_megabytes << 20, 0);
    unsetenv("RUNTIME_DIRECTORY");  // workers look for EAL's files in its default place
    rte_openlog_stream(fopencookie(
        nullptr, "w", {.read = nullptr, .write = take_log_line, .seek = nullptr, .close = nullptr}));

    static std::vector<std::string> arguments;  // EAL keeps pointers into them
    arguments = arguments_for(options);
    std::vector<char*> pointers;
    pointers.reserve(arguments.size());
    for (std::string& argument : arguments) pointers.push_back(argument.data());
    if (rte_eal_init(static_cast<int>(pointers.size()), pointers.data()) < 0) {
        const int cause = rte_errno;
        remove_eal_files(file_prefix_);
        if (cause == EINVAL && !options.extra_args.empty())
            throw InputError("DPDK did not start. Check dpdk.eal_args" + take_errors());
        throw std::runtime_error(fmt::format("DPDK did not start: {}{}", rte_strerror(cause), take_errors()));
    }
    hide_vdevs_from_secondaries();
}

Eal::~Eal() {
    rte_eal_cleanup();
    remove_eal_files(file_prefix_);
}

void Eal::seal_memory(uint64_t reserve) {
    // In parts, because free pages need not lie side by side.
    constexpr uint64_t part = 4 << 20;
    constexpr uint64_t header = 4096;  // or each part would take one more page
    std::vector<std::unique_ptr<void, void (*)(void*)>> parts;
    while (parts.size() * part < reserve) {
        if (!parts.emplace_back(rte_malloc("reserve", part - header, 0), rte_free))
            throw_no_hugepages("the drivers' rules", reserve, 0);
    }
    // Otherwise freeing the reserve, or anything else, gives its pages back to the kernel for good.
    rte_memseg_walk(
        [](const rte_memseg_list* list, const rte_memseg* page, void*) {
            rte_mem_virt2memseg(page->addr, list)->flags |= RTE_MEMSEG_FLAG_DO_NOT_FREE;
            return 0;
        },
        nullptr);
    for (unsigned i = 0; i < rte_socket_count(); ++i) {
        rte_mem_alloc_validator_register(
            "sealed", [](int, size_t, size_t) { return -1; }, rte_socket_id_by_idx(i), 0);
    }
}

std::string Eal::take_errors() {
    const std::scoped_lock lock(errors_lock);
    const std::string text = errors.empty() ? "" : " (DPDK: " + join(errors, "; ") + ")";
    errors.clear();
    return text;
}

}  // namespace idslb
