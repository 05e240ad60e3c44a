#include "dpdk/tap_device.hpp"

#include <fcntl.h>
#include <linux/ethtool.h>
#include <linux/if_tun.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <fstream>

#include "base/error.hpp"
#include "dpdk/host_devices.hpp"

namespace idslb {

namespace {

ifreq request_for(const std::string& name) {
    ifreq request{};
    name.copy(request.ifr_name, IFNAMSIZ - 1);
    return request;
}

bool call(unsigned long command, ifreq& request) {
    const Fd control(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    return ioctl(control.get(), command, &request) == 0;
}

}  // namespace

bool TapDevice::is_absent_or_tap(const std::string& name) {
    ethtool_drvinfo driver{};
    driver.cmd = ETHTOOL_GDRVINFO;
    ifreq request = request_for(name);
    request.ifr_data = reinterpret_cast<char*>(&driver);
    return if_nametoindex(name.c_str()) == 0 ||
           (call(SIOCETHTOOL, request) && std::string_view(driver.driver) == "tun");
}

TapDevice::TapDevice(const PortSettings& settings, uint16_t mtu)
    : device_(open("/dev/net/tun", O_RDWR | O_CLOEXEC | O_NONBLOCK)) {
    ifreq request = request_for(settings.device);
    request.ifr_flags = IFF_TAP | IFF_NO_PI;
    if (!device_ || ioctl(device_.get(), TUNSETIFF, &request) != 0)
        refuse_port(settings, "cannot create or open it as a TAP interface: " + error_text());

    // The host must not believe or answer what is mirrored, such as router advertisements.
    std::ofstream("/proc/sys/net/ipv6/conf/" + settings.device + "/disable_ipv6") << 1;
    std::ofstream("/proc/sys/net/ipv4/conf/" + settings.device + "/rp_filter") << 1;
    request.ifr_mtu = mtu;
    call(SIOCSIFMTU, request);
    request.ifr_flags = IFF_UP | IFF_NOARP;
    if (!call(SIOCSIFFLAGS, request)) refuse_port(settings, "cannot bring it up: " + error_text());
}

// One that has been moved to another namespace cannot be asked, and counts as up.
bool TapDevice::is_up() const {
    ifreq request{};
    if (ioctl(device_.get(), TUNGETIFF, &request) != 0) return false;
    return !call(SIOCGIFFLAGS, request) || (request.ifr_flags & IFF_UP) != 0;
}

}  // namespace idslb
