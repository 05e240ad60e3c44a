#pragma once

#include <optional>
#include <string>
#include <vector>

namespace idslb {

// A folder with copies of files as they were when they were last put into force. Each is found by the
// absolute path of its original.
//
// Format 1: the first line is {"format": 1, "path": PATH, "sha256": DIGEST}, and the rest is the original's
// text, in UTF-8 with "\n" line ends, of which DIGEST is the hash.
class LastGood {
public:
    explicit LastGood(std::string folder) : folder_(std::move(folder)) {}
    // A broken config cannot say where its copy is, so no setting moves this folder.
    static LastGood of_configs();

    // Nothing if there is no copy. One that is damaged, or of a later format, is logged and counts as none.
    std::optional<std::string> find(const std::string& path) const;
    // After a crash, the old copy or the new one is there whole. Throws if it cannot write.
    void keep(const std::string& path, std::string_view text) const;
    void remove_all_but(const std::vector<std::string>& paths) const;

    std::string file_of(const std::string& path) const;

private:
    std::string folder_;
};

}  // namespace idslb
