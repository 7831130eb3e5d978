#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/btree_set.h"

#include "allot/core/ids.h"

namespace allot::core {

// The members that are missing from a demand's partially running gangs.
class MissingGangMembers {
 public:
  enum class State : uint8_t {
    kOpen,
    kSuspended,  // The gang is being reclaimed, so the member must not be replaced.
    kOffered,
  };

  size_t CountInState(State state) const { return GetMembers(state).size(); }
  size_t CountUnofferedMembers() const {
    return CountInState(State::kOpen) + CountInState(State::kSuspended);
  }
  std::optional<State> GetState(GangMember member) const;
  std::optional<GangMember> FindFirstOpenMember() const;
  // Returns the members of all states, sorted.
  std::vector<GangMember> ListAll() const;

  void SetState(GangMember member, State state);
  // Each returns whether any member was erased or changed state.
  bool Erase(GangMember member);
  bool EraseGang(Uid gang);
  bool ChangeGangState(Uid gang, State from, State to);
  // Retains the first `max_count` unoffered members. Erases open members before suspended ones.
  void TruncateUnofferedMembers(size_t max_count);

 private:
  using Members = absl::btree_set<GangMember>;

  Members& GetMembers(State state) { return by_state_.at(static_cast<size_t>(state)); }
  const Members& GetMembers(State state) const { return by_state_.at(static_cast<size_t>(state)); }

  std::array<Members, 3> by_state_;
};

}  // namespace allot::core
