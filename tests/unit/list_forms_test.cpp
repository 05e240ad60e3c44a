#include <fmt/core.h>
#include <gtest/gtest.h>

#include <filesystem>

#include "base/error.hpp"
#include "base/text.hpp"
#include "frames.hpp"
#include "rules/list_file.hpp"

namespace idslb::list_form_tests {

using Texts = std::vector<std::string>;

std::string feed(const std::string& name) {
    return read_text_file(std::filesystem::path(IDSLB_TEST_DATA) / "feeds" / name, max_list_bytes);
}

std::vector<Prefix> prefixes(const Texts& texts) {
    std::vector<Prefix> all;
    for (const std::string& text : texts) all.push_back(Prefix::parse(text).value());
    return all;
}

std::string refusal(const std::string& text, const Texts& fields = {}) {
    try {
        parse_address_list(text, "f", {fields});
    } catch (const InputError& error) {
        return error.what();
    }
    return "none";
}

TEST(ListForms, FeedsAreReadAsTheyArePublished) {
    for (const char* name : {"spamhaus-drop.txt", "spamhaus-drop.json"})
        EXPECT_EQ(parse_address_list(feed(name), name), prefixes({"192.0.2.0/25", "198.51.100.0/24"}));
    for (const char* name : {"feodo.csv", "feodo.json", "sslbl.csv", "threatfox-ip-port.csv", "ipsum.txt"})
        EXPECT_EQ(parse_address_list(feed(name), name), prefixes({"192.0.2.7", "203.0.113.9"})) << name;
    EXPECT_TRUE(read_address_list(feed("threatfox-ip-port.csv"), "f", {}).has_ports);
    EXPECT_FALSE(read_address_list(feed("feodo.csv"), "f", {}).has_ports);
}

TEST(ListForms, ListFieldsPickColumnsAndKeys) {
    const std::string aws = feed("aws-ip-ranges.json");
    EXPECT_EQ(parse_address_list(aws, "f", {Texts{"ip_prefix", "ipv6_prefix"}}),
              prefixes({"192.0.2.0/25", "2001:db8::/40"}));
    EXPECT_EQ(parse_address_list(aws, "f", {Texts{"ip_prefix"}}), prefixes({"192.0.2.0/25"}));
    EXPECT_EQ(parse_name_list(feed("threatfox-domains.json"), "f", {Texts{"ioc_value"}}),
              (Texts{"a.example", "b.example"}));
    for (const auto& [name, field] :
         {std::pair("sslbl.csv", "dstip"), {"ipsum.txt", "IP"}, {"feodo.csv", "2"}})
        EXPECT_EQ(parse_address_list(feed(name), name, {Texts{field}}),
                  prefixes({"192.0.2.7", "203.0.113.9"}));
    EXPECT_EQ(parse_address_list(R"({"allow": {"ip": "10.0.0.1"}, "deny": {"ip": "10.0.0.2"}})", "f",
                                 {Texts{"deny.ip"}}),
              prefixes({"10.0.0.2"}));
    EXPECT_EQ(parse_name_list("domain,kind\na.example,ads\n", "f", {Texts{"domain"}}), Texts{"a.example"});
    EXPECT_EQ(parse_address_list("10.0.0.0,8\n", "f", {Texts{"1"}}), prefixes({"10.0.0.0"}));
    EXPECT_EQ(parse_address_list("net,bits\n10.0.0.0/8,8\n", "f"), prefixes({"10.0.0.0/8"}));
}

TEST(ListForms, AFieldMayBeAbsentOnlyIfNoEntryIsLeftOut) {
    const Texts both{"ip_prefix", "ipv6_prefix"};
    EXPECT_EQ(refusal(R"({"prefixes": [{"ip_prefix": "10.0.0.0/8"}], "ipv6_prefixes": []})", both), "none");
    EXPECT_EQ(refusal(feed("aws-ip-ranges.json"), {"ip_prefix", "ipv6_prefx"}),
              R"(f:14: list_fields names "ipv6_prefx", which the file lacks. It has addresses in )"
              R"("ipv6_prefixes.ipv6_prefix")");
    EXPECT_TRUE(refusal("10.0.0.1\n", both).starts_with("f:1: list_fields names"));
    EXPECT_EQ(parse_name_list("a.example\n", "f", {both, true}), Texts{"a.example"});
    EXPECT_EQ(parse_name_list(R"(["a.example"])", "f", {both, true}), Texts{"a.example"});
}

TEST(ListForms, WhatIsAmbiguousOrBrokenIsRefusedWithItsLine) {
    const std::vector<std::pair<std::string, std::string>> cases{
        {feed("aws-ip-ranges.json"), "f:14: there are addresses in more than one field"},
        {"from,to,port\n10.0.0.1,,80\n10.0.0.2,10.0.0.3,80\n", "f:3: there are addresses in more than one"},
        {"{\"allow\": {\"ip\": \"10.0.0.1\"},\n\"deny\": {\"ip\": \"10.0.0.2\"}}", "f:2: there are"},
        {"network,size\n10.0.0.0,8\n192.0.2.0,24\n", "f:2: column 2 could hold the lengths"},
        {"network,bits\n10.0.0.0,8\n192.0.2.1,24\n", "f:2: \"bits\" could hold the lengths"},
        {R"([{"network": "10.0.0.0", "prefixLength": 8}])", "f:1: \"prefixLength\" could hold the lengths"},
        {"10.0.0.1\t5\n10.0.0.300\t5\n", "f:2: \"10.0.0.300\" is not"},
        {"10.0.0.300\t5\n10.0.0.1\t5\n", "f:1: \"10.0.0.300\" is not"},
        {"garbage\t5\n10.0.0.1\t5\n", "f:1: \"garbage\" is not"},
        {"garbage\n10.0.0.1\t5\n", "f:1:"},
        {"garbage\n10.0.0.1\n", "f:1: \"garbage\" is not"},
        {"10.0.0.1\n10.0.0.2:443\n", "f:2:"},
        {"10.0.0.1,a\n10.0.0.2,10.0.0.300\n", "f:2:"},
        {"10.0.0.1,a\n10.0.0.2\n10.0.0.300\n", "f:3:"},
        {"10.0.0.0/8 ; SBL1\n10.0.0.0/33 ; SBL2\n", "f:2: \"10.0.0.0/33\" is not"},
        {"seen,ip,port\n2026,10.0.0.1,80\n2026,10.0.0.2", "f:3: the table has 3 columns"},
        {"seen,ip\n2026,10.0.0.1\n2026,10.0.0.2,10.0.0.3\n", "f:3: the table has 2 columns"},
        {"seen,ip\n\"2026\",\"10.0.0.1\"\n\"2026\",\"10.0.0.2", "f:3: a quote is never closed"},
        {"seen,ip\n2026,10.0.0.1\n20\"26,10.0.0.2\n", "f:3: a quote is out of place"},
        {"ip,note\n10.0.0.1,\"two\n# lines\"\nbad.example,x\n", "f:4: \"bad.example\" is not"},
        {"{\"cidr\": \"10.0.0.0/8\"}\n{\"cidr\": \"10.0.", "f:2: the JSON is broken"},
        {"[\"10.0.0.1\",\n7\n]", "f:2: \"7\" is not"},
        {std::string(100'000, '['), "f:1: the JSON nests deeper"},
        {"ip,x\n10.0.0.1" + std::string(2000, ','), "f:2: the row has more than"},
        {"Too many requests, try later\n", "f:1:"},
        {"<html>\n<body>Not found, sorry</body>\n</html>\n", "f:1:"},
    };
    for (const auto& [text, start] : cases)
        EXPECT_TRUE(refusal(text).starts_with(start)) << text.substr(0, 80) << "\n" << refusal(text);
}

TEST(ListForms, AListThatYieldsNothingOfItsKindIsToldFromAnEmptyOne) {
    for (const char* text :
         {"# ads\n0.0.0.0 a.example\n", "#\n127.0.0.1\tlocalhost\n::1 localhost\n0.0.0.0 a.example",
          "\n{\"error\": \"too many requests\"}", "id,url\n1,http://10.0.0.1/x\n"}) {
        EXPECT_TRUE(
            read_address_list(text, "f", {}).wrong_kind.starts_with("f:2: the list yields no addresses"))
            << text;
        EXPECT_NE(refusal(text), "none");
    }
    for (const std::string& text :
         {std::string("192.0.2.1\n192.0.2.2\n"), feed("ipsum.txt"), feed("spamhaus-drop.json")})
        EXPECT_THROW(parse_name_list(text, "f"), InputError) << text;
    for (const char* text :
         {"", "# none today\n", "[]", "# a\n\"first_seen_utc\",\"dst_ip\"\n# END 0 entries\n"})
        EXPECT_TRUE(parse_address_list(text, "f").empty()) << text;
}

TEST(ListForms, APlainListWithCommasOrTabsStaysPlain) {
    EXPECT_EQ(parse_address_list("10.0.0.0/8,192.0.2.0/24\n10.0.0.1\tgateway\n0.0.0.0 a.example\n", "f"),
              prefixes({"10.0.0.0/8", "192.0.2.0/24", "10.0.0.1", "0.0.0.0"}));
    EXPECT_EQ(parse_address_list("127.0.0.1\n", "f"), prefixes({"127.0.0.1"}));
    EXPECT_EQ(parse_name_list("a.example,b.example\nintranet\n10.0.0.1\n", "f"),
              (Texts{"a.example", "b.example", "intranet", "10.0.0.1"}));
}

// A table or JSON file of random shape, which has `entries` in the field "target".
std::string random_feed(frames::Chance& chance, const Texts& entries) {
    const Texts remarks{"2026-01-17 07:30:05", "443", "", "a, b; c", "http://192.0.2.1/x", "K\u00f6ln", "#1"};
    const unsigned width = 2 + chance.below(4), place = chance.below(width), form = chance.below(5);
    const auto row = [&](const std::function<std::string(unsigned)>& cell, const std::string& separator) {
        Texts cells;
        for (unsigned column = 0; column < width; ++column) cells.push_back(cell(column));
        return join(cells, separator);
    };
    const auto name = [&](unsigned column) {
        return column == place ? "target" : fmt::format("note{}", column);
    };
    const auto value = [&](const std::string& entry, unsigned column) {
        const bool is_quoted = form >= 3 || column != place || chance.below(2) == 0;
        const std::string text = column == place ? entry : remarks[chance.below(remarks.size())];
        return is_quoted ? '"' + text + '"' : text;
    };
    Texts lines;
    for (const std::string& entry : entries) {
        const auto member = [&](unsigned column) {
            return fmt::format("\"{}\": {}", name(column), value(entry, column));
        };
        lines.push_back(form >= 3 ? "{" + row(member, ", ") + "}"
                                  : row(std::bind_front(value, entry), std::string(1, ",\t;"[form])));
    }
    if (form == 3) return "\n" + join(lines, "\n");
    if (form == 4) return "{\"rows\": [\n" + join(lines, ",\n") + "]}";
    return row(name, std::string(1, ",\t;"[form])) + "\n" + join(lines, "\n") + "\n";
}

TEST(ListForms, AnyShapeGivesItsEntriesAndABadOneGivesItsLine) {
    frames::Chance chance;
    for (int round = 0; round < 500; ++round) {
        Texts entries(1 + chance.below(30));
        for (std::string& entry : entries)
            entry = chance.below(3) == 0 ? fmt::format("2001:db8:{:x}::/48", chance.below(65536))
                                         : fmt::format("10.0.{}.{}", chance.below(256), chance.below(256));
        const Texts fields = round % 2 == 0 ? Texts() : Texts{"target"};
        const std::string text = random_feed(chance, entries);
        ASSERT_EQ(refusal(text, fields), "none") << text;
        ASSERT_EQ(parse_address_list(text, "f", {fields}), prefixes(entries)) << text;

        const size_t broken = chance.below(entries.size());
        entries[broken] = "10.0.0.256";
        const std::string bad = random_feed(chance, entries);
        ASSERT_TRUE(refusal(bad, fields).starts_with(fmt::format("f:{}: \"10.0.0.256\"", broken + 2)))
            << bad << refusal(bad, fields);
    }
}

TEST(ListForms, AJsonFileThatIsCutShortIsRefused) {
    for (const char* name : {"feodo.json", "aws-ip-ranges.json"}) {
        const std::string text = feed(name);
        for (size_t length = 1; length < trim(text).size(); ++length)
            ASSERT_NE(refusal(text.substr(0, length)).find("cut short"), std::string::npos) << length;
    }
}

}  // namespace idslb::list_form_tests
