#include <string>
#include <vector>

#include "absl/strings/str_cat.h"

#include "allot/client/cli/commands/commands.h"
#include "allot/client/cli/commands/common_options.h"
#include "allot/client/cli/commands/feed.h"
#include "allot/client/cli/commands/rpc_helpers.h"
#include "allot/client/frontend/format.h"
#include "allot/client/frontend/json.h"

namespace allot::cli {
namespace {

struct OfferGetOptions {
  v1::OfferRequest request;
  // A framework receives its first offers shortly after it first reads its feed.
  absl::Duration timeout = absl::Seconds(1);
};

absl::Status GetOffers(Invocation& invocation, const OfferGetOptions& options) {
  ALLOT_ASSIGN_OR_RETURN(const std::vector<v1::Offer> offers,
                         WaitForOffers(invocation, options.request, options.timeout));
  if (invocation.IsJsonOutput()) {
    invocation.console().PrintJson(frontend::Json{{"offers", frontend::ToJsonArray(offers)}});
    return absl::OkStatus();
  }
  if (offers.empty()) {
    invocation.console().PrintInfo(absl::StrCat("No offers. `allot explain --framework ",
                                                options.request.framework_id(),
                                                "` shows the reason."));
    return absl::OkStatus();
  }
  Table table({"OFFER", "AGENT", "ROLE", "DEMAND?", "GANG?", "EXPIRES?", "RESOURCES"});
  for (const v1::Offer& offer : offers) {
    table.AddRow({offer.id(), offer.agent_id(), offer.role(), offer.demand_id(), offer.gang_id(),
                  frontend::FormatRelativeTime(offer.expire_time()),
                  frontend::FormatResources(offer.resources())});
  }
  table.Print(invocation.console());
  return absl::OkStatus();
}

void DefineOfferGet(Command& command) {
  command.SetHelp({"allot offer get spark --wait 5s"},
                  "The command succeeds even if no offer arrives. It counts as activity of the "
                  "framework.");
  OfferGetOptions& options = command.SetHandler(GetOffers);
  AddFrameworkArgument(command, options.request);
  command.AddOption("--wait", "DURATION", &options.timeout,
                    "The maximum time to wait for an offer. Default: 1s.");
}

void AddOfferArguments(Command& command, std::vector<std::string>* offer_ids) {
  command.AddArgument("OFFER", offer_ids, "An offer id from `allot offer get`.").MarkAsRepeated();
}

struct OfferAcceptOptions {
  v1::AcceptRequest request;
  // The fields that all new allocations share.
  v1::AcceptItem item;
  std::vector<std::string> offer_ids;
  std::vector<std::string> allocation_ids;
};

absl::Status AcceptOffers(Invocation& invocation, OfferAcceptOptions& options) {
  const std::vector<std::string>& offer_ids = options.offer_ids;
  const std::vector<std::string>& allocation_ids = options.allocation_ids;
  const bool is_one_id_per_offer = offer_ids.size() > 1 && allocation_ids.size() > 1;
  if (is_one_id_per_offer && offer_ids.size() != allocation_ids.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("got ", offer_ids.size(), " offers and ", allocation_ids.size(),
                     " --id options; specify one --id, or one for each offer"));
  }
  for (size_t i = 0; i < allocation_ids.size(); ++i) {
    v1::AcceptItem& item = *options.request.add_allocations() = options.item;
    item.set_allocation_id(allocation_ids[i]);
    if (is_one_id_per_offer) {
      item.add_offer_ids(offer_ids[i]);
    } else {
      item.mutable_offer_ids()->Add(offer_ids.begin(), offer_ids.end());
    }
  }
  return ShowResponse(invocation, CallRpc(invocation, &Client::Accept, options.request),
                      [&](const auto& reply, Console&) {
                        for (const v1::AcceptResult& result : reply.results()) {
                          PrintOutcome(invocation, "allocation " + result.allocation_id(), "made",
                                       result.changed());
                        }
                      });
}

void DefineOfferAccept(Command& command) {
  command.SetHelp({"allot offer accept spark OFFER --id task1 --resources 'cpus:1;mem:4G'"},
                  "Unused resources are declined. With one --id, the allocation combines all the "
                  "offers, which must have the same agent and role. With several, each allocation "
                  "takes --resources from the single offer, or from the offer at the same "
                  "position, as a gang requires.");
  OfferAcceptOptions& options = command.SetHandler(AcceptOffers);
  AddFrameworkArgument(command, options.request);
  AddOfferArguments(command, &options.offer_ids);
  command.AddOption("--id", "ID", &options.allocation_ids, "The id of the new allocation.")
      .MarkAsRequired()
      .MarkAsRepeated()
      .SetRequestField("allocation_id");
  AddResourcesOption(command, "--resources", {&options.item, &v1::AcceptItem::mutable_resources},
                     "The resources to allocate. Default: all that are offered.");
  command.AddOption("--duration", "DURATION", {&options.item, &v1::AcceptItem::mutable_duration},
                    "The allocation's time limit. Default: that of its demand or role.");
  AddPairOption(command, "label", options.item.mutable_labels());
  command.AddOption("--refuse-for", "DURATION",
                    {&options.request, &v1::AcceptRequest::mutable_refuse_for},
                    "Do not offer the unused resources to the framework for this duration.");
}

struct OfferDeclineOptions {
  v1::DeclineRequest request;
  // The fields that all declined offers share.
  v1::DeclineItem item;
  std::vector<std::string> offer_ids;
};

absl::Status DeclineOffers(Invocation& invocation, OfferDeclineOptions& options) {
  for (const std::string& id : options.offer_ids) {
    options.item.set_offer_id(id);
    *options.request.add_offers() = options.item;
  }
  return ShowBatchRemovals(
      invocation, CallRpc(invocation, &Client::Decline, options.request), "declined",
      [](const v1::DeclineResult& result) { return "offer " + result.offer_id(); });
}

void DefineOfferDecline(Command& command) {
  command.SetHelp({"allot offer decline spark OFFER --reason 'too little memory'"});
  OfferDeclineOptions& options = command.SetHandler(DeclineOffers);
  AddFrameworkArgument(command, options.request);
  AddOfferArguments(command, &options.offer_ids);
  command.AddOption("--refuse-for", "DURATION",
                    {&options.item, &v1::DeclineItem::mutable_refuse_for},
                    "Do not offer the resources to the framework for this duration. Default: 5s, "
                    "with exponential backoff.");
  command.AddOption("--reason", "TEXT", options.item.mutable_reason(),
                    "The reason for declining, shown by `allot explain`.");
}

}  // namespace

void DefineOfferGroup(Command& group) {
  group.AddSubcommands({
      {"get", "Show a framework's offers, waiting for one if necessary.", DefineOfferGet},
      {"accept", "Create allocations from offers, atomically.", DefineOfferAccept},
      {"decline", "Decline offers.", DefineOfferDecline},
  });
}

}  // namespace allot::cli
