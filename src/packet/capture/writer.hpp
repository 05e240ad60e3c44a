#pragma once

#include <memory>
#include <string>

#include "packet/capture/frame.hpp"

namespace idslb {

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
