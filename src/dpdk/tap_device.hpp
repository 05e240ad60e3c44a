#pragma once

#include "base/fd.hpp"
#include "config/settings.hpp"
#include "packet/bytes.hpp"

namespace idslb {

// A kernel TAP interface, on which our frames arrive as if from a wire.
class TapDevice {
public:
    static bool is_absent_or_tap(const std::string& name);

    // One that this creates lasts as long as the object. Throws InputError.
    TapDevice(const PortSettings& settings, uint16_t mtu);

    bool is_up() const;
    bool send(Bytes frame) const { return write(device_.get(), frame.data(), frame.size()) >= 0; }

private:
    Fd device_;
};

}  // namespace idslb
