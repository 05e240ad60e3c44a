#pragma once

#include <cstdint>
#include <string>

namespace idslb {

// Throws, with the commands that would mend it, unless `bytes` of hugepages are free and mounted.
// `free_in_heap` counts too: the kernel sees a page that EAL has mapped as taken, however little is used.
void require_hugepages(uint64_t bytes, uint64_t free_in_heap);

[[noreturn]] void throw_no_hugepages(const std::string& purpose, uint64_t bytes, int node);

// Whether as many hugepages are free as the files of an EAL instance hold.
bool has_room_beside(const std::string& file_prefix);

// Removes the hugepage and runtime files of an EAL instance. Mapped pages last until unmapped.
void remove_eal_files(const std::string& file_prefix);

}  // namespace idslb
