#pragma once

#include "replay/traffic/conversation.hpp"

namespace idslb {

// Frames of one flow that cross the link back to back.
struct Train {
    std::vector<Data> frames;
    bool starts_with_attack = false;
};

// A connection as a sensor sees it: timestamps, scaled windows, flights of up to 16 segments, an ACK
// for two, and one segment in a thousand lost, half of them before the sensor and half after it.
class TcpScript {
public:
    TcpScript(const Conversation& flow, Random& random, std::vector<Train>& trains);  // opens it

    void say(Conversation::End sender, Bytes data, bool is_attack = false);
    void close();

private:
    void add(Conversation::End sender, uint8_t flags, Bytes payload = {},
             std::optional<uint32_t> acknowledged = {}, Bytes more_options = {});
    void send_flight(Conversation::End sender, Bytes data, bool is_attack);

    Conversation flow_;
    Random& random_;
    std::vector<Train>& trains_;
    std::array<uint32_t, 2> timestamps_{};
};

}  // namespace idslb
