#pragma once

#include "allot/client/cli/command.h"
#include "allot/client/frontend/accounting_request.h"

namespace allot::cli {

// Adds --role, --user and --output, which `allot usage` and `allot history` share.
inline void AddAccountingOptions(Command& command, frontend::AccountingFilter* filter) {
  command.AddOption("--role", "ROLE", &filter->role, "Show only this role and its descendants.");
  command.AddOption("--user", "NAME", &filter->user, "Show only this user's work.");
  command.AddOutputOption({"table", "json", "csv"}, "Output format. The default is table.");
}

}  // namespace allot::cli
