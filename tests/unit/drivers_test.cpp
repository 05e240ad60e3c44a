#include <gtest/gtest.h>

#include "balance/drivers.hpp"

namespace idslb::driver_tests {

TEST(Drivers, OnlyListedDriversGetRulesAndOnlyMlx5GetsMasks) {
    EXPECT_EQ(facts_of_driver("mlx5_pci").matching, RuleMatching::masks);
    for (const char* name : {"net_ice", "net_i40e"})
        EXPECT_EQ(facts_of_driver(name).matching, RuleMatching::whole_fields);
    for (const char* name : {"net_bnxt", "net_tap", "net_ice_dcf", "net_iavf", ""})
        EXPECT_EQ(facts_of_driver(name).matching, RuleMatching::unknown);
}

TEST(Drivers, TheOperatorsArgumentsWin) {
    const DriverFacts& mlx5 = facts_of_driver("mlx5_pci");
    EXPECT_EQ(mlx5.with_offload_arguments(""), "sys_mem_en=1,hp_buf_log_sz=18");
    EXPECT_EQ(mlx5.with_offload_arguments("hp_buf_log_sz=19"), "hp_buf_log_sz=19,sys_mem_en=1");
    EXPECT_EQ(mlx5.with_offload_arguments("x_sys_mem_en=0,hp_buf_log_sz=16"),
              "x_sys_mem_en=0,hp_buf_log_sz=16,sys_mem_en=1");
    EXPECT_EQ(facts_of_driver("net_ice").with_offload_arguments("a=1"), "a=1");
}

}  // namespace idslb::driver_tests
