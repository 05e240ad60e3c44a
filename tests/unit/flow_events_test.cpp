#include "../fuzz/flow_events.hpp"

#include <fmt/ranges.h>
#include <gtest/gtest.h>

namespace idslb::rig {

TEST(StateMachine, KeepsItsPromisesAndItsShortCutAgreesThroughRandomEvents) {
    frames::Chance chance;
    unsigned short_cuts = 0;
    for (unsigned round = 0; round < 320; ++round) {
        frames::Data script(2 * size_t{5 + round / 4});
        for (uint8_t& byte : script) byte = static_cast<uint8_t>(chance.below(256));
        EventSequence sequence(static_cast<uint8_t>(round));
        ASSERT_EQ(sequence.run(script), "")
            << fmt::format("variant {}: {:02x}", round % 64, fmt::join(script, " "));
        short_cuts += sequence.short_cuts_taken();
    }
    EXPECT_GT(short_cuts, 1000);
}

}  // namespace idslb::rig
