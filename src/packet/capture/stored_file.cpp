#include "packet/capture/stored_file.hpp"

#include <fcntl.h>
#include <zlib.h>

#include <algorithm>
#include <cstring>

#include "base/error.hpp"

namespace idslb {
namespace {

Fd open_to_read(const std::string& path) {
    return Fd(path == "-" ? dup(STDIN_FILENO) : ::open(path.c_str(), O_RDONLY | O_CLOEXEC));
}

ssize_t damaged_zip() {
    errno = EBADMSG;
    return -1;
}

}  // namespace

// Thousands of files may be without a descriptor at once, so their buffers are smaller.
StoredFile::StoredFile(std::string path, Descriptor descriptor)
    : path_(std::move(path)), buffer_(descriptor == Descriptor::kept ? 1 << 17 : 1 << 14) {
    if (descriptor == Descriptor::kept) {
        kept_ = open_to_read(path_);
        if (!kept_) throw InputError(error_text());
    }
    if (read_more() < 0) throw InputError(error_text());
    if (!has_gzip_header()) return;
    constexpr int only_gzip = 16;
    zip_ = std::make_unique<z_stream>();
    if (inflateInit2(zip_.get(), MAX_WBITS + only_gzip) != Z_OK) throw std::bad_alloc();
}

StoredFile::~StoredFile() {
    if (zip_) inflateEnd(zip_.get());
}

// Adds to the unused bytes, and returns as read(2).
ssize_t StoredFile::read_more() {
    if (!unused_.empty()) std::memmove(buffer_.data(), unused_.data(), unused_.size());
    unused_ = std::span(buffer_).first(unused_.size());
    const std::span<uint8_t> room = std::span(buffer_).subspan(unused_.size());
    ssize_t size = -1;
    if (kept_) {
        size = TEMP_FAILURE_RETRY(::read(kept_.get(), room.data(), room.size()));
    } else if (const Fd file = open_to_read(path_)) {
        size = TEMP_FAILURE_RETRY(pread(file.get(), room.data(), room.size(), static_cast<off_t>(position_)));
    }
    if (size <= 0) return size;
    position_ += static_cast<size_t>(size);
    unused_ = std::span(buffer_).first(unused_.size() + static_cast<size_t>(size));
    return size;
}

bool StoredFile::has_gzip_header() {
    while (unused_.size() < 2) {
        if (read_more() <= 0) return false;
    }
    return unused_[0] == 0x1f && unused_[1] == 0x8b;
}

ssize_t StoredFile::read(std::span<uint8_t> out) {
    return zip_ ? unzip_to(out) : copy_to(out);
}

ssize_t StoredFile::copy_to(std::span<uint8_t> out) {
    if (unused_.empty() && read_more() < 0) return -1;
    const size_t size = std::min(out.size(), unused_.size());
    std::ranges::copy(unused_.first(size), out.begin());
    unused_ = unused_.subspan(size);
    return static_cast<ssize_t>(size);
}

// Gzipped files may be joined end to end. Anything else after the last is ignored, as gzip does.
ssize_t StoredFile::unzip_to(std::span<uint8_t> out) {
    zip_->next_out = out.data();
    zip_->avail_out = static_cast<uInt>(out.size());
    for (;;) {
        if (member_has_ended_) {
            if (!has_gzip_header()) return 0;
            inflateReset(zip_.get());
        }
        zip_->next_in = unused_.data();
        zip_->avail_in = static_cast<uInt>(unused_.size());
        const int status = inflate(zip_.get(), Z_NO_FLUSH);
        unused_ = unused_.last(zip_->avail_in);
        member_has_ended_ = status == Z_STREAM_END;
        if (zip_->avail_out != out.size()) return static_cast<ssize_t>(out.size() - zip_->avail_out);
        if (member_has_ended_) continue;
        if (status != Z_OK && status != Z_BUF_ERROR) return damaged_zip();
        const ssize_t size = read_more();
        if (size <= 0) return size == 0 ? damaged_zip() : -1;
    }
}

}  // namespace idslb
