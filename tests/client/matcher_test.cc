#include "allot/client/matcher.h"

#include <cmath>
#include <string>
#include <vector>

#include "allot/core/base/text.h"
#include "allot/tests/client/client_harness.h"

namespace allot::client {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using testing::ProtoLiteral;
using testing::ValueOrThrow;

v1::Offer MakeOffer(const std::string& resources) {
  return ProtoLiteral(
      "id: '1-1' agent_id: 'a1' hostname: 'host1' attributes {key: 'rack' value: 'r1'} "
      "resources {text: '" +
      resources + "'}");
}

std::vector<std::string> GetMatchedResources(const std::string& offered,
                                             const std::vector<Criterion>& criteria,
                                             size_t requested_count = 1,
                                             const Running& running = {}) {
  const Match match =
      ValueOrThrow(MatchOffer(MakeOffer(offered), criteria, running, requested_count));
  std::vector<std::string> texts;
  texts.reserve(match.executors.size());
  for (const v1::Resources& executor : match.executors) texts.push_back(executor.text());
  return texts;
}

std::vector<std::string> GetFailureReasons(const std::string& offered,
                                           const std::vector<Criterion>& criteria,
                                           const Running& running = {}) {
  return ValueOrThrow(MatchOffer(MakeOffer(offered), criteria, running)).reasons;
}

TEST(MatcherTest, TakesMostSpecificReservationFirst) {
  EXPECT_THAT(
      GetMatchedResources("cpus:8;cpus(eng):2;cpus(eng,eng/web dynamic):1;mem:64", {MinCpus(2)}, 3),
      ElementsAre("cpus(eng):1;cpus(eng,eng/web dynamic):1", "cpus:1;cpus(eng):1", "cpus:2"));
}

TEST(MatcherTest, TakesShareOfOneDeviceOrWholeDevices) {
  const std::string offered = "gpus[DEVICE:10]:1;gpus[DEVICE:2]:1;gpus[DEVICE:3]:0.7";
  EXPECT_THAT(GetMatchedResources(offered, {AtLeast("gpus", 0.6)}, 9),
              ElementsAre("gpus[DEVICE:3]:0.6", "gpus[DEVICE:2]:0.6", "gpus[DEVICE:10]:0.6"));
  EXPECT_THAT(GetMatchedResources(offered, {AtLeast("gpus", 2)}, 9),
              ElementsAre("gpus[DEVICE:10]:1;gpus[DEVICE:2]:1"));
  EXPECT_THAT(GetFailureReasons(offered, {AtLeast("gpus", 1.5)}),
              ElementsAre(HasSubstr("a fraction of one")));
}

TEST(MatcherTest, AssignsDistinctPortsToExecutors) {
  EXPECT_THAT(GetMatchedResources("ports:[100-101,200-202];ports(eng):[900]", {Ports(2)}, 9),
              ElementsAre("ports:[100-100];ports(eng):[900-900]", "ports:[101-101,200-200]",
                          "ports:[201-202]"));
}

TEST(MatcherTest, SkipsVolumesMountsAndLabeledReservations) {
  const std::string offered =
      "disk:1;disk[MOUNT:/m]:50;disk(eng)[db:data]:50;disk(eng dynamic for=db):50;disk{REV}:4";
  EXPECT_THAT(GetFailureReasons(offered, {AtLeast("disk", 2)}),
              ElementsAre("needs disk:2, but the offer has 1"));
  EXPECT_THAT(GetMatchedResources(offered, {AtLeast("disk", 2, Revocable::kIfShort)}),
              ElementsAre("disk:1;disk{REV}:1"));
  EXPECT_THAT(GetMatchedResources(offered, {Exactly("disk(eng)[db:data]:50")}, 2),
              ElementsAre("disk(eng)[db:data]:50"));
}

TEST(MatcherTest, FindsExactPortInAnyReservation) {
  const std::string offered = "ports:[80-90];ports(eng):[443]";
  EXPECT_THAT(GetMatchedResources(offered, {Exactly("ports:[80,443]"), Ports(1)}),
              ElementsAre("ports:[80-81];ports(eng):[443-443]"));
  EXPECT_THAT(GetFailureReasons(offered, {Exactly("ports:[90-91]")}),
              ElementsAre("needs ports:[90-91], which the offer does not contain"));
  EXPECT_THAT(GetFailureReasons(offered, {Exactly("ports:{a}")}),
              ElementsAre(HasSubstr("does not contain")));
}

TEST(MatcherTest, ReportsReasonForEachFailedCriterion) {
  EXPECT_THAT(
      GetFailureReasons("cpus:1;mem:8192",
                        {MinCpus(2), MinMemory(4096), Ports(1), HasAttribute("rack", {"r2", "r3"}),
                         HasAttribute("model"), AvoidAgents({"host1"}), MaxExecutors(3)},
                        {.executors = 3}),
      ElementsAre("needs cpus:2, but the offer has 1", "needs ports:1, but the offer has 0",
                  "needs rack = r2 or r3, but the agent has r1",
                  "needs model, but the agent has no such attribute",
                  "the agent is excluded by the scheduler", "the executor limit of 3 is reached"));
  EXPECT_THAT(
      GetFailureReasons("cpus:1", {MinCpus(1), HasAttribute("rack"),
                                   HasAttribute("hostname", {"host1"}), AvoidAgents({"a2"})}),
      IsEmpty());
}

TEST(MatcherTest, EnforcesLimitsExactlyInAnyCriterionOrder) {
  EXPECT_EQ(GetMatchedResources("cpus:8", {MaxTotalCpus(0.3), MinCpus(0.1)}, 9).size(), 3);
  EXPECT_EQ(
      GetMatchedResources("cpus:8", {MinCpus(1), MaxExecutors(4)}, 9, {.executors = 1}).size(), 3);
  EXPECT_THAT(GetFailureReasons("cpus:8", {MaxTotalCpus(5), MinCpus(2)}, {.cpus = 4}),
              ElementsAre("would exceed the limit of 5 cpus, of which 4 are in use"));
}

TEST(MatcherTest, SupportsCustomCriteria) {
  const auto all_cpus = Criterion::Taking(
      [](Candidate& candidate) { return candidate.Take("cpus", candidate.Available("cpus")); });
  const auto large = Criterion::Testing([](const Candidate& candidate) {
    return candidate.Taken("cpus") > 4 ? Verdict::Holds() : Verdict::Fails("too small");
  });
  EXPECT_THAT(GetMatchedResources("cpus:4;cpus(eng):1;mem:1", {large, all_cpus}),
              ElementsAre("cpus:4;cpus(eng):1"));
  EXPECT_THAT(GetFailureReasons("cpus:4", {large, all_cpus}), ElementsAre("too small"));
}

TEST(MatcherTest, ParsesCriteriaFromText) {
  EXPECT_THAT(GetMatchedResources("cpus:4;gpus:{0,1};mem:4096",
                                  ValueOrThrow(Needs("cpus:0.5;mem:1G;gpus:1"))),
              ElementsAre("cpus:0.5;gpus:{0};mem:1024"));
  EXPECT_FALSE(Needs("cpus:lots").ok());
  EXPECT_FALSE(Needs("cpus:0").ok());
}

TEST(MatcherTest, ReportsInvalidCriteria) {
  EXPECT_THAT(GetFailureReasons("gpus:{0,1}", {AtLeast("gpus", 0.5)}),
              ElementsAre(HasSubstr("cannot be divided")));
  EXPECT_THAT(GetFailureReasons("cpus:1", {MinCpus(std::nan(""))}),
              ElementsAre(HasSubstr("cpus: ")));
  EXPECT_THAT(MatchOffer(MakeOffer("cpus:1"), {MaxExecutors(1)}),
              testing::StatusIs(absl::StatusCode::kInvalidArgument));
}

TEST(MatcherTest, TruncatesDeclineReasonToValidText) {
  for (std::string reason : {"\n", "\n1", "\n12"}) {
    for (int i = 0; i < 400; ++i) reason += "語";
    const v1::DeclineItem item = ToDecline(MakeOffer(""), {.reasons = {reason}});
    EXPECT_OK(ValidateText("reason", item.reason(), 1024));
    EXPECT_THAT(item.reason(), ::testing::EndsWith("語..."));
  }
}

TEST(MatcherTest, ServerAcceptsDeclineReasonsAndMatchedResources) {
  testing::ClientHarness harness;
  harness.AddAgent("a1", "cpus:2;cpus(eng):1;ports:[100-200]");
  harness.AddFramework("spark");
  Subscription events = harness.Subscribe("spark");

  v1::Offer offer = testing::WaitForOffer(events);
  v1::DeclineRequest decline = ProtoLiteral("framework_id: 'spark'");
  *decline.add_offers() =
      ToDecline(offer, ValueOrThrow(MatchOffer(offer, {MinCpus(4), HasAttribute("ssd")})));
  ASSERT_OK(harness.client().Decline(decline));
  const auto explanation =
      ValueOrThrow(harness.client().Explain(ProtoLiteral("framework_id: 'spark'")));
  ASSERT_EQ(explanation.findings_size(), 1);
  ASSERT_EQ(explanation.findings(0).declines_size(), 1);
  EXPECT_EQ(explanation.findings(0).declines(0).reason(),
            "needs cpus:4, but the offer has 3; needs ssd, but the agent has no such attribute");

  ASSERT_OK(harness.client().Revive(ProtoLiteral("framework_id: 'spark'")));
  offer = testing::WaitForOffer(events);
  v1::AcceptRequest accept =
      ProtoLiteral("framework_id: 'spark' allocations {allocation_id: 'e1'}");
  accept.mutable_allocations(0)->add_offer_ids(offer.id());
  *accept.mutable_allocations(0)->mutable_resources() =
      ValueOrThrow(MatchOffer(offer, {MinCpus(2), Ports(1)})).executors.at(0);
  ASSERT_OK(harness.client().Accept(accept));
  EXPECT_EQ(harness.ListAllocations().at(0).resources().text(),
            "cpus:1;cpus(eng):1;ports:[100-100]");
}

}  // namespace
}  // namespace allot::client
