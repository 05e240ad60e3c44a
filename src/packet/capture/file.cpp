#include "packet/capture/file.hpp"

#include <pcap/pcap.h>
#include <unistd.h>
#include <zlib.h>

#include <array>

#include "base/error.hpp"

namespace idslb {
namespace {

// zlib passes on what is not gzipped, and reports a file that is cut short only through gzerror().
ssize_t read_unzipped(void* file, char* buffer, size_t size) {
    const int got = gzread(static_cast<gzFile>(file), buffer, static_cast<unsigned>(size));
    if (got > 0) return got;
    int status = Z_OK;
    gzerror(static_cast<gzFile>(file), &status);
    if (status != Z_OK && status != Z_ERRNO) errno = EBADMSG;
    return status == Z_OK ? 0 : -1;
}

}  // namespace

CaptureFile::CaptureFile(const std::string& path)
    : stored_(path == "-" ? gzdopen(dup(STDIN_FILENO), "rb") : gzopen(path.c_str(), "rbe"), gzclose),
      stream_(stored_
                  ? fopencookie(stored_.get(), "r",
                                {.read = read_unzipped, .write = nullptr, .seek = nullptr, .close = nullptr})
                  : nullptr,
              fclose) {
    if (!stream_) throw InputError(error_text());
    gzbuffer(stored_.get(), 1 << 17);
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

uint64_t CaptureFile::position() const {
    return static_cast<uint64_t>(std::max<z_off_t>(gzoffset(stored_.get()), 0));
}

}  // namespace idslb
