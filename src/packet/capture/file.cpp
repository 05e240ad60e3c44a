#include "packet/capture/file.hpp"

#include <pcap/pcap.h>

#include <array>

#include "base/error.hpp"

namespace idslb {
namespace {

ssize_t read_stored(void* file, char* buffer, size_t size) {
    return static_cast<StoredFile*>(file)->read({reinterpret_cast<uint8_t*>(buffer), size});
}

}  // namespace

CaptureFile::CaptureFile(const std::string& path, StoredFile::Descriptor descriptor)
    : stored_(path, descriptor),
      stream_(fopencookie(&stored_, "r",
                          {.read = read_stored, .write = nullptr, .seek = nullptr, .close = nullptr}),
              fclose) {
    if (!stream_) throw InputError(error_text());
    if (ungetc(getc(stream_.get()), stream_.get()) == PcapngReader::first_byte) {
        pcapng_.emplace(stream_.get());
        return;
    }
    std::array<char, PCAP_ERRBUF_SIZE> error{};
    FILE* const stream = stream_.release();
    pcap_.reset(pcap_fopen_offline_with_tstamp_precision(stream, PCAP_TSTAMP_PRECISION_NANO, error.data()));
    if (pcap_) return;
    stream_.reset(stream);
    throw InputError(error.data());
}

std::optional<TypedPacket> CaptureFile::next() {
    return pcapng_ ? pcapng_->next() : next_of_pcap();
}

std::optional<TypedPacket> CaptureFile::next_of_pcap() {
    pcap_pkthdr* header = nullptr;
    const u_char* data = nullptr;
    const int result = pcap_next_ex(pcap_.get(), &header, &data);
    if (result == PCAP_ERROR) throw InputError(pcap_geterr(pcap_.get()));
    if (result != 1) return std::nullopt;
    const Nanoseconds time =
        static_cast<uint32_t>(header->ts.tv_sec) * second + static_cast<uint32_t>(header->ts.tv_usec);
    return TypedPacket{{{data, header->caplen}, time, header->len},
                       static_cast<uint32_t>(pcap_datalink(pcap_.get()))};
}

}  // namespace idslb
