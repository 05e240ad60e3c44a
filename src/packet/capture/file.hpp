#pragma once

#include <memory>
#include <string>

#include "base/pinned.hpp"
#include "packet/capture/pcapng_reader.hpp"

struct gzFile_s;

namespace idslb {

// One pcap or pcapng file, which may be gzipped. "-" is standard input. Both calls throw InputError, with the
// cause alone.
class CaptureFile : Pinned {
public:
    explicit CaptureFile(const std::string& path);

    // The bytes last until the next call.
    std::optional<TypedPacket> next();
    uint64_t position() const;  // in the file as it is stored

private:
    std::optional<TypedPacket> next_of_pcap();

    std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> stored_;
    std::unique_ptr<FILE, int (*)(FILE*)> stream_;  // unless `pcap_` has taken it over
    std::unique_ptr<pcap, ClosePcap> pcap_;
    std::optional<PcapngReader> pcapng_;
};

}  // namespace idslb
