#include "rules/l7/server_name.hpp"

#include <gtest/gtest.h>

#include "frames.hpp"
#include "packet/byte_reader.hpp"
#include "rules/l7/quic_initial.hpp"

namespace idslb::name_tests {

using namespace frames;

Data data_of(std::string_view text) {
    return {text.begin(), text.end()};
}
Data sized(const Data& data) {
    return words({data.size()}) + data;
}

Data hello(std::string_view name, const Data& padding = {}) {
    const Data extensions =
        words({21}) + sized(padding) + words({0}) + sized(sized(Data{0} + sized(data_of(name))));
    return Data{1, 0} + sized(words({0x303}) + Data(33) + sized({0x13, 1}) + Data{1, 0} + sized(extensions));
}

Data in_records(const Data& handshake, size_t size) {
    Data records;
    for (size_t at = 0; at < handshake.size(); at += size) {
        const Bytes part = Bytes(handshake).subspan(at, std::min(size, handshake.size() - at));
        records = records + Data{22, 3, 1} + sized({part.begin(), part.end()});
    }
    return records;
}

std::string outcome(const ServerName& name) {
    return name.status == ServerName::pending ? "(pending)" : std::string(name.text());
}

TEST(TlsName, IsFoundOnceTheHelloIsWholeHoweverItIsCut) {
    Chance chance;
    for (int round = 0; round < 200; ++round) {
        const Data stream = in_records(hello("WWW.Example.", Data(chance.below(300))), 1 + chance.below(200));
        ASSERT_EQ(outcome(find_server_name(stream)), "www.example");
        ASSERT_EQ(outcome(find_server_name(Bytes(stream).first(chance.below(stream.size())))), "(pending)");
    }
}

TEST(TlsName, IgnoresALookAlike) {
    EXPECT_EQ(outcome(find_server_name(in_records(hello("real", hello("decoy")), 999))), "real");
    EXPECT_EQ(outcome(find_server_name(data_of("\x01junk") + in_records(hello("decoy"), 999))), "");
    EXPECT_EQ(outcome(find_server_name(in_records(hello("a\nb"), 999))), "");
}

TEST(TlsName, FollowsAnUpgradeHoweverItIsCut) {
    const Data postgres = words({0, 8, 0x04d2, 0x162f});
    const std::vector<Data> dialogues{
        data_of("EHLO me\r\nSTARTTLS\r\n"),
        data_of("EHLO me\r\nMAIL FROM:<a>\r\nRSET\r\nSTARTTLS\r\n"),
        data_of("a1 CAPABILITY\r\na2 starttls\r\n"),
        data_of("AUTH TLS\r\n"),
        data_of("AUTH LOGIN\r\n*\r\nCAPA\r\nSTLS\r\n"),
        postgres,
        words({0, 8, 0x04d2, 0x1630}) + postgres,
        words({0x301d, 0x0201, 0x0177, 0x1880}) + data_of("\0261.3.6.1.4.1.1466.20037")};
    for (const Data& dialogue : dialogues) {
        const Data stream = dialogue + in_records(hello("mail"), 999);
        EXPECT_EQ(outcome(find_server_name(stream)), "mail") << text_of(dialogue);
        for (size_t size = 1; size < stream.size(); ++size)
            ASSERT_EQ(outcome(find_server_name(Bytes(stream).first(size))), "(pending)")
                << text_of(dialogue) << size;
    }
}

TEST(TlsName, IsNotAwaitedForEver) {
    std::string dialogue = "EHLO me\r\n";
    for (int i = 0; i < 12; ++i) dialogue += "NOOP\r\n";
    for (const Data& stream :
         {data_of(dialogue), data_of("USER a\r\nPASS b\r\n"), data_of("a1 ID NIL\r\na2 LOGIN a b\r\n"),
          words({0x300c, 0x0201, 0x0160, 0x0702, 0x0103, 0x0400, 0x8000})})
        EXPECT_EQ(outcome(find_server_name(stream)), "") << text_of(stream);
}

TEST(TlsName, FollowsAProxysConnect) {
    const Data request = data_of("CONNECT a:443 HTTP/1.1\r\nHost: a\r\n\r\n");
    EXPECT_EQ(find_server_name(request).client_hello.protocol, ClientHello::connect);
    EXPECT_EQ(outcome(find_name_after_connect(request)), "(pending)");
    EXPECT_EQ(outcome(find_name_after_connect(request + request + in_records(hello("b"), 999))), "b");
    EXPECT_EQ(outcome(find_name_after_connect(request + data_of("SSH-2.0-x\r\n"))), "");
}

TEST(HttpName, IsTheHostThatAServerWouldUse) {
    const std::vector<std::pair<std::string, std::string>> cases{
        {"GET / HTTP/1.1\r\nX-Host: no\r\nhOsT:\tA.example:8080 \r\n", "a.example"},
        {"\r\nGET /?to=http://no/ HTTP/1.0\nHost:\n b\n\n", "b"},
        {"GET http://user@c:80/x HTTP/1.1\r\nHost: no\r\n", "c"},
        {"CONNECT [::1]:443 HTTP/1.1\r\n", "[::1]"},
        {"POST / HTTP/1.0\r\n\r\nHost: no\r\n", ""},
        {"SSH-2.0-x\r\nHost: no\r\n", ""},
        {"GET / HTTP/1.1\r\nHost: unfinis", "(pending)"},
    };
    for (const auto& [request, name] : cases)
        EXPECT_EQ(outcome(find_server_name(bytes_of(request))), name) << request;
}

TEST(HttpName, OfHttp2IsTheAuthority) {
    // The header block is the example in RFC 7541, C.4.1.
    const Data block{0x82, 0x86, 0x84, 0x41, 0x8c, 0xf1, 0xe3, 0xc2, 0xe5,
                     0xf2, 0x3a, 0x6b, 0xa0, 0xab, 0x90, 0xf4, 0xff};
    const Data start = data_of("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n") + Data{0, 0, 0, 4, 0, 0, 0, 0, 0};
    EXPECT_EQ(outcome(find_server_name(start)), "(pending)");
    EXPECT_EQ(outcome(find_server_name(start + Data{0, 0, 17, 1, 5, 0, 0, 0, 1} + block)), "www.example.com");
}

TEST(QuicFrames, AreAssembledInAnyOrderButMayNotContradict) {
    const Data message = hello("shuffled.example", Data(100));
    const auto crypto = [&](size_t begin, size_t end) {
        return Data{6} + words({0x4000 | begin, 0x4000 | (end - begin)}) +
               Data(message.data() + begin, message.data() + end);
    };
    const auto assembly = std::make_unique<HelloAssembly>();
    ASSERT_TRUE(read_quic_frames(crypto(90, message.size()) + Data{0, 1, 0} + crypto(0, 20), *assembly));
    EXPECT_EQ(outcome(find_hello_name(assembly->start())), "(pending)");
    ASSERT_TRUE(read_quic_frames(Data{2, 0, 0, 0, 0} + crypto(10, 95), *assembly));
    EXPECT_EQ(outcome(find_hello_name(assembly->start())), "shuffled.example");
    EXPECT_FALSE(read_quic_frames(Data{6, 0, 1, 0xff}, *assembly));
}

}  // namespace idslb::name_tests
