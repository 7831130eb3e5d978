#include "allot/core/jobs/job_array_state.h"

#include <algorithm>

namespace allot::core {

uint32_t JobArrayState::CountStartableRuns(const DemandSpec& spec) const {
  const uint32_t active_count = offered_count_ + CountInState(Run::State::kRunning);
  const uint32_t remaining = spec.GetRunCount() - CountFinishedRuns();
  const uint32_t max_running = spec.once->max_running;
  const uint32_t max_count = max_running == 0 ? remaining : std::min(remaining, max_running);
  return max_count - std::min(max_count, active_count);
}

RunTry JobArrayState::TakeNextRun() {
  ++offered_count_;
  if (requeued_.empty()) return {next_unused_index_++, 1};
  const uint32_t index = requeued_.extract(requeued_.begin()).value();
  const auto previous_try = started_.find(index);
  return {index, previous_try == started_.end() ? 1 : previous_try->second.tries + 1};
}

void JobArrayState::RequeueRun(uint32_t index) {
  --offered_count_;
  requeued_.insert(index);
}

bool JobArrayState::StartMember(uint32_t index, GangMember member, const AgentId& agent, Time now) {
  const auto [found, is_new] = started_.try_emplace(index);
  Run& run = found->second;
  if (is_new) ++counts_.at(static_cast<size_t>(run.state));
  if (run.state == Run::State::kRunning) {
    if (member.index == 0) run.agent = agent;
    return member.index == 0;
  }
  --offered_count_;
  run = {.index = index,
         .tries = run.tries + 1,
         .agent = agent,
         .start = now,
         .preempted_tries = run.preempted_tries};
  SetState(run, Run::State::kRunning);
  return true;
}

bool JobArrayState::EndMember(uint32_t index, const std::optional<RunOutcome>& outcome) {
  Run& run = started_.at(index);
  if (run.lost_a_member || (run.outcome && run.outcome->exit_code != 0)) return false;
  run.outcome = outcome;
  run.lost_a_member = !outcome;
  return !outcome || outcome->exit_code != 0;
}

void JobArrayState::DiscardOutcome(uint32_t index) {
  Run& run = started_.at(index);
  run.outcome.reset();
  run.lost_a_member = true;
}

bool JobArrayState::MarkPreempted(uint32_t index) {
  Run& run = started_.at(index);
  const bool is_decided = run.lost_a_member || (run.outcome && run.outcome->exit_code != 0);
  if (is_decided || std::exchange(run.is_preempted, true)) return false;
  ++run.preempted_tries;
  return true;
}

Run::State JobArrayState::EndTry(uint32_t index, const RunOnce& spec, bool cancelled, Time now) {
  using enum Run::State;
  Run& run = started_.at(index);
  run.end = now;
  if (run.outcome) {
    SetState(run, run.outcome->exit_code == 0 ? kSucceeded : kFailed);
  } else if (cancelled) {
    SetState(run, kCancelled);
  } else {
    const uint32_t exempt_tries = spec.exempts_preempted_tries ? run.preempted_tries : 0;
    SetState(run, run.tries - exempt_tries < spec.max_tries ? kPending : kLost);
  }
  if (run.state == kPending) requeued_.insert(index);
  return run.state;
}

std::vector<uint32_t> JobArrayState::CancelRetries() {
  std::vector<uint32_t> cancelled;
  for (const uint32_t index : requeued_) {
    const auto found = started_.find(index);
    if (found == started_.end()) continue;
    SetState(found->second, Run::State::kCancelled);
    cancelled.push_back(index);
  }
  for (const uint32_t index : cancelled) requeued_.erase(index);
  return cancelled;
}

void JobArrayState::LoadRun(const Run& run) {
  while (next_unused_index_ <= run.index) requeued_.insert(requeued_.end(), next_unused_index_++);
  const auto [found, is_new] = started_.try_emplace(run.index);
  if (!is_new) --counts_.at(static_cast<size_t>(found->second.state));
  found->second = run;
  ++counts_.at(static_cast<size_t>(run.state));
  requeued_.erase(run.index);
  if (run.state == Run::State::kPending) requeued_.insert(run.index);
}

void JobArrayState::SetState(Run& run, Run::State state) {
  --counts_.at(static_cast<size_t>(run.state));
  run.state = state;
  ++counts_.at(static_cast<size_t>(state));
}

}  // namespace allot::core
