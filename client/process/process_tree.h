#pragma once

#include <sys/types.h>

#include <csignal>
#include <initializer_list>
#include <set>
#include <string>
#include <vector>

#include "allot/client/process/unique_fd.h"

namespace allot::process {

// Makes this process the parent of its orphaned descendants, so that a daemonizing process cannot
// leave its tree.
void BecomeSubreaper();

sigset_t MakeSignalSet(std::initializer_list<int> signals);

// Blocks all signals and returns a signalfd for SIGCHLD. It is readable from the time a child exits
// until DrainSignalFd() is called.
UniqueFd CreateChildSignalFd();
void DrainSignalFd(const UniqueFd& signals);

// Returns all descendants of this process, parents before children, except the subtrees rooted at
// `excluded_children`.
std::vector<pid_t> ListDescendants(const std::set<pid_t>& excluded_children = {});

// Sends SIGKILL to the processes from ListDescendants() and reaps them, until none remains.
void KillDescendants(const std::set<pid_t>& excluded_children = {});

// Sends SIGKILL to every process whose initial environment contains `entry` (NAME=VALUE). Returns
// true if any process was signaled.
bool KillProcessesWithEnvironmentEntry(const std::string& entry);

// Converts a waitpid() status as a shell does: the exit code, or 128 plus the signal number.
int ToShellExitCode(int wait_status);

// Unblocks `signal` and raises it with its default action, with core dumps disabled.
void TerminateBySignal(int signal);

}  // namespace allot::process
