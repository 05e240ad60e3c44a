#include "flow/flow_table.hpp"

#include <gtest/gtest.h>

#include <map>

#include "frames.hpp"

using namespace idslb;

namespace {

class Flows : public testing::Test {
protected:
    static constexpr uint32_t capacity = 1000;
    static FlowKey key(uint64_t number) {
        return {number, uint64_t{IPPROTO_TCP} << FlowKey::protocol_shift, 0};
    }
    FlowId find(uint64_t number) const { return table.find(table.hash_of(key(number)), key(number), {}); }
    FlowId open(uint64_t number) { return table.insert(table.hash_of(key(number)), key(number), {}); }
    FlowId establish(uint64_t number) {
        const FlowId id = open(number);
        if (id != no_flow) table[id].connection = Connection::established();
        if (id != no_flow) table.note_established(id);
        return id;
    }

    std::vector<Flow> memory{FlowTable::bytes_for(capacity) / sizeof(Flow) + 1};
    FlowTable table{std::as_writable_bytes(std::span(memory)), capacity, KeyedHash(1)};
};

TEST_F(Flows, AgreeWithAMapThroughRandomChurn) {
    frames::Chance chance;
    std::map<uint64_t, FlowId> expected;
    for (int round = 0; round < 50000; ++round) {
        const uint64_t number = chance.below(1900);
        const auto known = expected.find(number);
        ASSERT_EQ(find(number), known != expected.end() ? known->second : no_flow);
        if (known != expected.end()) {
            table.retire(known->second);
            table.release(known->second);
            expected.erase(known);
        } else if (expected.size() < capacity) {
            ASSERT_NE(expected[number] = establish(number), no_flow);
        } else {
            ASSERT_EQ(open(number), no_flow);
        }
    }
}

TEST_F(Flows, AFloodOfOpeningsTakesAQuarterAndEvictsOnlyOpenings) {
    for (uint64_t number = 0; number < 700; ++number) establish(number);
    for (uint64_t number = 1000; number < 20000; ++number) ASSERT_NE(open(number), no_flow);
    EXPECT_EQ(table.stats().half_open, capacity / 4);
    for (uint64_t number = 0; number < 700; ++number) ASSERT_NE(find(number), no_flow);
    EXPECT_NE(find(19900), no_flow);
}

TEST_F(Flows, TellIpv6PairsWithOneDigestApart) {
    const FlowKey digest{1, FlowKey::ipv6_bit, 0};
    const Ipv6Pair one{{{1, 2}, {3, 4}}}, other{{{1, 2}, {3, 5}}};
    const FlowId id = table.insert(table.hash_of(digest), digest, one);
    EXPECT_EQ(table.find(table.hash_of(digest), digest, one), id);
    EXPECT_EQ(table.find(table.hash_of(digest), digest, other), no_flow);
}

TEST(FlowTable, TakesAtMost128BytesAFlow) {
    EXPECT_LE(FlowTable::bytes_for(10'000'000), 1'280'000'000U);
}

}  // namespace
