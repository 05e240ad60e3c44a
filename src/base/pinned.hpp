#pragma once

namespace idslb {

// Base of objects that others point at, or that own something unique: never copied or moved.
struct Pinned {
    Pinned() = default;
    Pinned(const Pinned&) = delete;
    Pinned& operator=(const Pinned&) = delete;
};

}  // namespace idslb
