#include "balance/queue_filter.hpp"

#include <net/ethernet.h>

namespace idslb {

std::vector<sock_filter> queue_filter(const Ownership& ownership, uint16_t queue, uint16_t queues) {
    std::vector<sock_filter> code;
    const auto emit = [&code](unsigned operation, uint32_t operand = 0, unsigned if_true = 0,
                              unsigned if_false = 0) {
        code.push_back({static_cast<uint16_t>(operation), static_cast<uint8_t>(if_true),
                        static_cast<uint8_t>(if_false), operand});
    };
    const auto xor_into_x = [&emit] {
        emit(BPF_ALU | BPF_XOR | BPF_X);
        emit(BPF_MISC | BPF_TAX);
    };

    // The kernel has taken the outer VLAN tag off. A load past the frame's end would lose it on every queue.
    struct Addresses {
        uint32_t ethertype, offset, words;
    };
    emit(BPF_LDX | BPF_IMM, 0);
    for (const auto [ethertype, offset, words] : {Addresses{ETHERTYPE_IP, 26, 2}, {ETHERTYPE_IPV6, 22, 8}}) {
        emit(BPF_LD | BPF_W | BPF_LEN);
        emit(BPF_JMP | BPF_JGE | BPF_K, offset + 4 * words, 0, 2 + 3 * words);
        emit(BPF_LD | BPF_H | BPF_ABS, 12);
        emit(BPF_JMP | BPF_JEQ | BPF_K, ethertype, 0, 3 * words);
        for (uint32_t word = 0; word < words; ++word) {
            emit(BPF_LD | BPF_W | BPF_ABS, offset + 4 * word);
            xor_into_x();
        }
    }
    emit(BPF_MISC | BPF_TXA);
    emit(BPF_ALU | BPF_RSH | BPF_K, 16);
    emit(BPF_ALU | BPF_XOR | BPF_X);
    emit(BPF_ST, 0);

    // The hash is linear, so it is the XOR of the hashes of the fold's bits.
    emit(BPF_LDX | BPF_IMM, 0);
    for (unsigned bit = 0; bit < 16; ++bit) {
        emit(BPF_LD | BPF_MEM, 0);
        emit(BPF_ALU | BPF_RSH | BPF_K, bit);
        emit(BPF_ALU | BPF_AND | BPF_K, 1);
        emit(BPF_ALU | BPF_MUL | BPF_K, ownership.hash(static_cast<uint16_t>(1U << bit)));
        xor_into_x();
    }
    emit(BPF_ALU | BPF_AND | BPF_K, ownership.period() - 1U);
    emit(BPF_ALU | BPF_MOD | BPF_K, static_cast<uint32_t>(ownership.cores().size()));
    emit(BPF_ALU | BPF_MOD | BPF_K, queues);
    emit(BPF_JMP | BPF_JEQ | BPF_K, queue, 0, 1);
    emit(BPF_RET | BPF_K, UINT32_MAX);
    emit(BPF_RET | BPF_K, 0);
    return code;
}

}  // namespace idslb
