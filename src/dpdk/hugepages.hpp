#pragma once

#include <cstdint>
#include <string>

namespace idslb {

// Throws, with the commands that would mend it, unless `bytes` of hugepages are free and mounted.
void require_hugepages(uint64_t bytes);

[[noreturn]] void throw_no_hugepages(const std::string& purpose, uint64_t bytes, int node);

// Removes the hugepage and runtime files of an EAL instance. Mapped pages last until unmapped.
void remove_eal_files(const std::string& file_prefix);

}  // namespace idslb
