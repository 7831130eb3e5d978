#include "allot/client/cli/output/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

#include "allot/client/frontend/json.h"
#include "allot/core/base/text.h"

namespace allot::cli {
namespace {

constexpr absl::string_view kEraseLine = "\r\033[K";
constexpr absl::string_view kEraseScreen = "\033[H\033[J";

bool SupportsEscapeSequences(int descriptor) {
  return isatty(descriptor) == 1 && absl::NullSafeStringView(std::getenv("TERM")) != "dumb";
}

std::string RenderLine(const Line& line, bool use_color) {
  std::string out;
  for (const Span& span : line) {
    if (use_color && span.style != Style::kPlain) {
      absl::StrAppend(&out, "\033[", static_cast<int>(span.style), "m",
                      EscapeUnprintable(span.text), "\033[0m");
    } else {
      out += EscapeUnprintable(span.text);
    }
  }
  return out + '\n';
}

// A write failure sets the stream's error indicator, which Flush() checks.
void WriteToStream(std::FILE* stream, absl::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stream);
}

}  // namespace

Console::Console()
    : stdout_is_terminal_(SupportsEscapeSequences(STDOUT_FILENO)),
      stderr_is_terminal_(SupportsEscapeSequences(STDERR_FILENO)),
      color_enabled_(absl::NullSafeStringView(std::getenv("NO_COLOR")).empty()) {}

void Console::Print(absl::string_view text, Style style) {
  Print(Line{{std::string(text), style}});
}

void Console::Print(const Line& line) {
  EndProgress();
  if (remaining_line_count_ && --*remaining_line_count_ <= 0) {
    if (*remaining_line_count_ == 0) WriteToStream(stdout, "...\n");
    return;
  }
  WriteToStream(stdout, RenderLine(line, color_enabled_ && stdout_is_terminal_));
}

void Console::PrintLines(absl::string_view text) {
  for (const absl::string_view line : absl::StrSplit(absl::StripSuffix(text, "\n"), '\n')) {
    Print(line);
  }
}

void Console::PrintProgramOutput(absl::string_view bytes) {
  if (isatty(STDOUT_FILENO) != 1) return WriteToStream(stdout, bytes);
  for (absl::string_view remaining = bytes; !remaining.empty();) {
    const absl::string_view chunk = remaining.substr(0, remaining.find_first_of("\t\r\n"));
    WriteToStream(stdout,
                  absl::StrCat(EscapeUnprintable(chunk), remaining.substr(chunk.size(), 1)));
    remaining.remove_prefix(std::min(chunk.size() + 1, remaining.size()));
  }
}

void Console::PrintJson(const frontend::Json& json) { Print(frontend::SerializeJson(json)); }

void Console::PrintJson(const google::protobuf::Message& message) {
  Print(frontend::SerializeJson(message));
}

void Console::PrintInfo(absl::string_view text) { PrintDiagnostic({}, text); }

void Console::PrintWarning(absl::string_view text) {
  PrintDiagnostic({"warning: ", Style::kYellow}, text);
}

void Console::PrintError(absl::string_view text) {
  PrintDiagnostic({"error: ", Style::kRed}, text);
}

void Console::ShowProgress(absl::string_view text) {
  if (!stderr_is_terminal_) return;
  std::fflush(stdout);
  WriteToStream(stderr, absl::StrCat(kEraseLine, EscapeUnprintable(text)));
  progress_shown_ = true;
}

void Console::EndProgress() {
  if (std::exchange(progress_shown_, false)) WriteToStream(stderr, kEraseLine);
}

void Console::BeginFrame() {
  if (!stdout_is_terminal_) return;
  WriteToStream(stdout, kEraseScreen);
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 1)
    remaining_line_count_ = size.ws_row - 1;
}

absl::Status Console::Flush() {
  EndProgress();
  if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return absl::OkStatus();
  return absl::DataLossError(
      "cannot write to standard output; check that its file system has free space, or that its "
      "pipe is open");
}

void Console::PrintDiagnostic(Span prefix, absl::string_view text) {
  EndProgress();
  std::fflush(stdout);
  WriteToStream(stderr, RenderLine({std::move(prefix), {std::string(text)}},
                                   color_enabled_ && stderr_is_terminal_));
}

}  // namespace allot::cli
