#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "nlohmann/json_fwd.hpp"

namespace google::protobuf {
class Message;
}  // namespace google::protobuf

namespace allot::cli {

// The values are ANSI SGR parameters.
enum class Style : uint8_t {
  kPlain = 0,
  kBold = 1,
  kFaint = 2,
  kRed = 31,
  kGreen = 32,
  kYellow = 33
};

struct Span {
  std::string text;
  Style style = Style::kPlain;
};

using Line = std::vector<Span>;

// The only writer to stdout and stderr. It escapes control characters in all text, and renders
// styles as colors only on a terminal. Not thread-safe.
class Console {
 public:
  Console();

  // Prints one line to stdout.
  void Print(absl::string_view text = "", Style style = Style::kPlain);
  void Print(const Line& line);
  // Prints multi-line text that this program formatted, such as help, or YAML with escaped values.
  void PrintLines(absl::string_view text);
  // Prints a chunk of another program's output verbatim. On a terminal, control characters other
  // than tabs and line endings are escaped.
  void PrintProgramOutput(absl::string_view bytes);
  // Prints one JSON document, followed by a newline.
  void PrintJson(const nlohmann::ordered_json& json);
  void PrintJson(const google::protobuf::Message& message);

  // Each prints one line to stderr.
  void PrintInfo(absl::string_view text);
  void PrintWarning(absl::string_view text);
  void PrintError(absl::string_view text);

  // Prints a progress line to stderr, which the next output erases. Does nothing unless stderr is a
  // terminal.
  void ShowProgress(absl::string_view text);
  void EndProgress();

  // Whether stdout is a terminal that supports escape sequences.
  bool stdout_is_terminal() const { return stdout_is_terminal_; }
  // If stdout_is_terminal(), clears the screen and truncates subsequent output to the terminal's
  // height.
  void BeginFrame();

  // Returns an error if any write to stdout failed, for example because the disk is full.
  absl::Status Flush();

 private:
  void PrintDiagnostic(Span prefix, absl::string_view text);

  bool stdout_is_terminal_;
  bool stderr_is_terminal_;
  bool color_enabled_;
  bool progress_shown_ = false;
  std::optional<int> remaining_line_count_;
};

}  // namespace allot::cli
