#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/clock.hpp"
#include "packet/bytes.hpp"

struct pcap;
struct pcap_dumper;

namespace idslb {

struct CapturedFrame {
    Bytes bytes;
    Nanoseconds time;
    uint32_t wire_length;
};

struct ClosePcap {
    void operator()(pcap* handle) const;
    void operator()(pcap_dumper* handle) const;
};

// Reads pcap or pcapng. Throws InputError unless the file is a capture of Ethernet frames.
class CaptureReader {
public:
    static constexpr uint32_t max_frame = 262144;  // libpcap's own limit

    explicit CaptureReader(const std::string& path);

    // The frame's bytes last until the next call.
    std::optional<CapturedFrame> next();

    // Says where and why reading ended early; empty if it did not.
    const std::string& damage() const { return damage_; }

private:
    std::string path_;
    std::unique_ptr<pcap, ClosePcap> handle_;
    uint64_t frames_ = 0;
    std::string damage_;
};

// Writes pcap with nanosecond times.
class CaptureWriter {
public:
    explicit CaptureWriter(const std::string& path);

    void write(const CapturedFrame& frame);
    void finish();  // throws if anything was not written

private:
    std::string path_;
    std::unique_ptr<pcap, ClosePcap> format_;
    std::unique_ptr<pcap_dumper, ClosePcap> file_;
    int error_ = 0;
};

}  // namespace idslb
