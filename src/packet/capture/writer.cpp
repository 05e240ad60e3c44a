#include "packet/capture/writer.hpp"

#include <fmt/core.h>
#include <pcap/pcap.h>

#include "base/error.hpp"

namespace idslb {

void ClosePcap::operator()(pcap* handle) const {
    pcap_close(handle);
}

void ClosePcap::operator()(pcap_dumper* handle) const {
    pcap_dump_close(handle);
}

CaptureWriter::CaptureWriter(const std::string& path)
    : path_(path),
      format_(pcap_open_dead_with_tstamp_precision(DLT_EN10MB, CapturedFrame::longest,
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
