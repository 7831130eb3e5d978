#include "allot/core/scheduler/demand/missing_gang_members.h"

#include <algorithm>
#include <iterator>
#include <limits>

namespace allot::core {
namespace {

std::vector<GangMember> ExtractGang(absl::btree_set<GangMember>& members, Uid gang) {
  const auto first = members.lower_bound({gang, 0});
  const auto last = members.upper_bound({gang, std::numeric_limits<uint32_t>::max()});
  std::vector<GangMember> extracted(first, last);
  members.erase(first, last);
  return extracted;
}

}  // namespace

std::optional<MissingGangMembers::State> MissingGangMembers::GetState(GangMember member) const {
  for (const State state : {State::kOpen, State::kSuspended, State::kOffered}) {
    if (GetMembers(state).contains(member)) return state;
  }
  return std::nullopt;
}

std::optional<GangMember> MissingGangMembers::FindFirstOpenMember() const {
  const Members& open = GetMembers(State::kOpen);
  return open.empty() ? std::nullopt : std::optional(*open.begin());
}

std::vector<GangMember> MissingGangMembers::ListAll() const {
  std::vector<GangMember> all_members;
  for (const Members& members : by_state_)
    all_members.insert(all_members.end(), members.begin(), members.end());
  std::ranges::sort(all_members);
  return all_members;
}

void MissingGangMembers::SetState(GangMember member, State state) {
  Erase(member);
  GetMembers(state).insert(member);
}

bool MissingGangMembers::Erase(GangMember member) {
  return std::ranges::any_of(by_state_,
                             [&](Members& members) { return members.erase(member) > 0; });
}

bool MissingGangMembers::EraseGang(Uid gang) {
  size_t erased_count = 0;
  for (Members& members : by_state_) erased_count += ExtractGang(members, gang).size();
  return erased_count > 0;
}

bool MissingGangMembers::ChangeGangState(Uid gang, State from, State to) {
  const std::vector<GangMember> moved = ExtractGang(GetMembers(from), gang);
  GetMembers(to).insert(moved.begin(), moved.end());
  return !moved.empty();
}

void MissingGangMembers::TruncateUnofferedMembers(size_t max_count) {
  for (Members* members : {&GetMembers(State::kOpen), &GetMembers(State::kSuspended)}) {
    while (CountUnofferedMembers() > max_count && !members->empty())
      members->erase(std::prev(members->end()));
  }
}

}  // namespace allot::core
