#include "packet/capture_file.hpp"

#include <fmt/core.h>
#include <pcap/pcap.h>

#include <array>

#include "base/error.hpp"

namespace idslb {

void ClosePcap::operator()(pcap* handle) const {
    pcap_close(handle);
}

void ClosePcap::operator()(pcap_dumper* handle) const {
    pcap_dump_close(handle);
}

CaptureReader::CaptureReader(const std::string& path) : path_(path) {
    std::array<char, PCAP_ERRBUF_SIZE> error{};
    handle_.reset(
        pcap_open_offline_with_tstamp_precision(path.c_str(), PCAP_TSTAMP_PRECISION_NANO, error.data()));
    if (!handle_) {
        throw InputError(fmt::format(
            "cannot read the capture {}: {}. Give an uncompressed pcap or pcapng file", path, error.data()));
    }
    if (const int type = pcap_datalink(handle_.get()); type != DLT_EN10MB) {
        throw InputError(fmt::format(
            "{} holds {} packets, not Ethernet frames. Capture on one Ethernet interface (not \"any\"), or "
            "convert the file with tcprewrite --dlt=enet",
            path, pcap_datalink_val_to_description_or_dlt(type)));
    }
}

std::optional<CapturedFrame> CaptureReader::next() {
    if (!damage_.empty()) return std::nullopt;
    pcap_pkthdr* header = nullptr;
    const u_char* data = nullptr;
    const int result = pcap_next_ex(handle_.get(), &header, &data);
    if (result == PCAP_ERROR) {
        damage_ = fmt::format("{} is cut short or damaged after {} packets ({}); the rest was skipped", path_,
                              frames_, pcap_geterr(handle_.get()));
    }
    if (result != 1) return std::nullopt;
    ++frames_;
    const Nanoseconds time =
        static_cast<uint32_t>(header->ts.tv_sec) * second + static_cast<uint32_t>(header->ts.tv_usec);
    return CapturedFrame{{data, header->caplen}, time, header->len};
}

CaptureWriter::CaptureWriter(const std::string& path)
    : path_(path),
      format_(pcap_open_dead_with_tstamp_precision(DLT_EN10MB, CaptureReader::max_frame,
                                                   PCAP_TSTAMP_PRECISION_NANO)),
      file_(pcap_dump_open(format_.get(), path.c_str())) {
    if (!file_) throw InputError(fmt::format("cannot write {}", pcap_geterr(format_.get())));
}

void CaptureWriter::write(const CapturedFrame& frame) {
    const pcap_pkthdr header{
        .ts = {static_cast<time_t>(frame.time / second), static_cast<suseconds_t>(frame.time % second)},
        .caplen = static_cast<uint32_t>(frame.bytes.size()),
        .len = frame.wire_length};
    pcap_dump(reinterpret_cast<u_char*>(file_.get()), &header, frame.bytes.data());
    if (error_ == 0 && ferror(pcap_dump_file(file_.get())) != 0) error_ = errno;
}

void CaptureWriter::finish() {
    if (pcap_dump_flush(file_.get()) != 0) error_ = errno;
    if (error_ != 0) throw std::runtime_error(fmt::format("cannot write {}: {}", path_, error_text(error_)));
}

}  // namespace idslb
