#include "allot/client/web/server/hosts.h"

#include <gtest/gtest.h>

namespace allot::web {
namespace {

TEST(AllowedHostsTest, LoopbackAllowsOnlyLoopbackNames) {
  const AllowedHosts hosts;
  for (const char* allowed_host :
       {"localhost", "LocalHost:80", "127.0.0.1:7458", "127.9.9.9", "[::1]:1"})
    EXPECT_TRUE(hosts.IsAllowed(allowed_host)) << allowed_host;
  for (const char* rejected_host : {"", "192.0.2.1", "localhost.example", "127.0.0.1.example",
                                    "localhost:x", "localhost:1@example", "[::2]"})
    EXPECT_FALSE(hosts.IsAllowed(rejected_host)) << rejected_host;
}

TEST(AllowedHostsTest, NonLoopbackAllowsAddressesAndConfiguredNames) {
  const AllowedHosts hosts{{"head"}, /*any_address=*/true};
  EXPECT_TRUE(hosts.IsAllowed("192.0.2.1:7458"));
  EXPECT_TRUE(hosts.IsAllowed("HEAD:7458"));
  EXPECT_FALSE(hosts.IsAllowed("head.example"));
}

TEST(ListenAddressTest, DetectsLoopbackAndRejectsInvalidAddresses) {
  EXPECT_EQ(ParseListenAddress("localhost:80")->ipv4, "127.0.0.1");
  EXPECT_TRUE(ParseListenAddress("127.0.0.2:0")->is_loopback);
  EXPECT_FALSE(ParseListenAddress("0.0.0.0:65535")->is_loopback);
  for (const char* invalid_address :
       {"80", ":80", "127.0.0.1", "127.0.0.1:65536", "[::1]:80", "127.0.0.1:1,2"})
    EXPECT_FALSE(ParseListenAddress(invalid_address).ok()) << invalid_address;
}

}  // namespace
}  // namespace allot::web
