#pragma once

#include <memory>
#include <string>

#include "base/pinned.hpp"
#include "packet/capture/pcapng_reader.hpp"
#include "packet/capture/stored_file.hpp"

namespace idslb {

// One pcap or pcapng file, which may be gzipped. "-" is standard input. Both calls throw InputError, with the
// cause alone.
class CaptureFile : Pinned {
public:
    CaptureFile(const std::string& path, StoredFile::Descriptor descriptor);

    // The bytes last until the next call.
    std::optional<TypedPacket> next();
    uint64_t position() const { return stored_.position(); }  // in the file as it is stored

private:
    std::optional<TypedPacket> next_of_pcap();

    StoredFile stored_;
    std::unique_ptr<FILE, int (*)(FILE*)> stream_;  // unless `pcap_` has taken it over
    std::unique_ptr<pcap, ClosePcap> pcap_;
    std::optional<PcapngReader> pcapng_;
};

}  // namespace idslb
