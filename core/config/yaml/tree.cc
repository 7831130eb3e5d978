#include "allot/core/config/yaml/tree.h"

#include <yaml.h>

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <stdexcept>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

#include "allot/core/base/text.h"
#include "allot/core/config/yaml/normalize.h"

namespace allot {
namespace {

constexpr size_t kMaxYamlHeight = 32;
constexpr size_t kMaxYamlExpandedSize = size_t{256} << 20U;
constexpr size_t kYamlNodeOverhead = 16;

struct YamlParseError : std::runtime_error {
  YamlParseError(int line, const std::string& reason) : std::runtime_error(reason), line(line) {}

  int line;
};

int GetLineNumber(const yaml_mark_t& mark) { return static_cast<int>(mark.line) + 1; }

std::string GetAnchorName(const yaml_char_t* anchor) {
  return anchor == nullptr ? "" : reinterpret_cast<const char*>(anchor);
}

// Converts the alternating keys and values in `mapping.items` to `mapping.fields`, and resolves
// `<<` merges.
void BuildMappingFields(YamlNode& mapping) {
  const std::vector<YamlRef> items = std::exchange(mapping.items, {});
  std::set<absl::string_view> keys;
  std::vector<YamlRef> merged;
  for (size_t i = 0; i + 1 < items.size(); i += 2) {
    const YamlNode& key = *items[i];
    const YamlRef& value = items[i + 1];
    if (key.type != YamlNode::Type::kScalar)
      throw YamlParseError(key.line, "expected a scalar mapping key before ':'");
    if (key.text != "<<") {
      if (!keys.insert(key.text).second)
        throw YamlParseError(key.line, "duplicate key " + QuoteText(key.text));
      mapping.fields.push_back({items[i], value});
    } else if (value->type == YamlNode::Type::kList) {
      merged.insert(merged.end(), value->items.begin(), value->items.end());
    } else {
      merged.push_back(value);
    }
  }
  for (const YamlRef& base : merged) {
    if (base->type != YamlNode::Type::kMapping) {
      throw YamlParseError(
          mapping.line, "the value of the merge key '<<' must be a mapping or a list of mappings");
    }
    for (const YamlNode::Field& field : base->fields) {
      if (keys.insert(field.key->text).second) mapping.fields.push_back(field);
    }
  }
}

// Used instead of libyaml's document API, which accepts duplicate keys, does not support merges,
// and has no size limits.
class YamlTreeBuilder {
 public:
  std::vector<YamlRef> TakeDocuments() { return std::move(documents_); }

  void OnEvent(const yaml_event_t& event) {
    const int line = GetLineNumber(event.start_mark);
    switch (event.type) {
      case YAML_DOCUMENT_START_EVENT:
        return anchors_.clear();
      case YAML_SCALAR_EVENT:
        return OnScalar(event, line);
      case YAML_ALIAS_EVENT:
        return OnAlias(GetAnchorName(event.data.alias.anchor), line);
      case YAML_SEQUENCE_START_EVENT:
        return BeginNode({.type = YamlNode::Type::kList, .line = line},
                         event.data.sequence_start.anchor);
      case YAML_MAPPING_START_EVENT:
        return BeginNode({.type = YamlNode::Type::kMapping, .line = line},
                         event.data.mapping_start.anchor);
      case YAML_MAPPING_END_EVENT:
        BuildMappingFields(open_nodes_.back().first);
        return EndNode();
      case YAML_SEQUENCE_END_EVENT:
        return EndNode();
      default:
        return;
    }
  }

 private:
  void OnScalar(const yaml_event_t& event, int line) {
    const auto& scalar = event.data.scalar;
    std::string text(reinterpret_cast<const char*>(scalar.value), scalar.length);
    const bool is_null =
        scalar.plain_implicit != 0 &&
        (text.empty() || text == "~" || text == "null" || text == "Null" || text == "NULL");
    BeginNode(
        is_null ? YamlNode{.line = line}
                : YamlNode{.type = YamlNode::Type::kScalar, .line = line, .text = std::move(text)},
        scalar.anchor);
    EndNode();
  }

  void OnAlias(const std::string& anchor, int line) {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) {
      throw YamlParseError(
          line, absl::StrCat("alias ", QuoteText(anchor),
                             " refers to an anchor that is undefined or contains the alias"));
    }
    AttachToParent(found->second);
  }

  void BeginNode(YamlNode node, const yaml_char_t* anchor) {
    if (open_nodes_.size() == kMaxYamlHeight) {
      throw YamlParseError(node.line,
                           absl::StrCat("nesting depth exceeds the maximum of ", kMaxYamlHeight));
    }
    node.anchored = anchor != nullptr;
    open_nodes_.emplace_back(std::move(node), GetAnchorName(anchor));
  }

  void EndNode() {
    auto [node, anchor] = std::move(open_nodes_.back());
    open_nodes_.pop_back();
    node.expanded_size += kYamlNodeOverhead + node.text.size();
    const YamlRef closed = std::make_shared<const YamlNode>(std::move(node));
    if (closed->anchored) anchors_[anchor] = closed;
    AttachToParent(closed);
  }

  void AttachToParent(const YamlRef& child) {
    if (open_nodes_.empty()) {
      if (child->type != YamlNode::Type::kNull) documents_.push_back(child);
      return;
    }
    YamlNode& parent = open_nodes_.back().first;
    parent.items.push_back(child);
    parent.expanded_size += child->expanded_size;
    parent.height = std::max(parent.height, child->height + 1);
    if (parent.height > kMaxYamlHeight) {
      throw YamlParseError(parent.line, absl::StrCat("nesting depth exceeds the maximum of ",
                                                     kMaxYamlHeight, " after expanding aliases"));
    }
    if (parent.expanded_size > kMaxYamlExpandedSize) {
      throw YamlParseError(parent.line,
                           "document size exceeds the maximum of 256 MiB after expanding aliases");
    }
  }

  std::vector<std::pair<YamlNode, std::string>> open_nodes_;  // Each node with its anchor name.
  std::map<std::string, YamlRef> anchors_;
  std::vector<YamlRef> documents_;
};

[[noreturn]] void ThrowLibyamlError(const yaml_parser_t& parser, absl::string_view text) {
  std::string reason(absl::NullSafeStringView(parser.problem));
  if (parser.error == YAML_READER_ERROR) {
    const auto lines_before = std::ranges::count(text.substr(0, parser.problem_offset), '\n');
    throw YamlParseError(static_cast<int>(lines_before) + 1,
                         reason + "; save the file as UTF-8 text");
  }
  if (parser.context != nullptr) {
    absl::StrAppend(&reason, ", ", parser.context, " from line ",
                    GetLineNumber(parser.context_mark));
  }
  throw YamlParseError(GetLineNumber(parser.problem_mark), reason);
}

// YAML requires the continuation lines of a quoted value to be indented more than its key. libyaml
// accepts any indentation, so an unclosed quote would consume all entries up to the next quote.
class UnclosedQuoteChecker {
 public:
  explicit UnclosedQuoteChecker(absl::string_view text) : lines_(absl::StrSplit(text, '\n')) {}

  void OnEvent(const yaml_event_t& event) {
    if (event.type == YAML_MAPPING_START_EVENT || event.type == YAML_SEQUENCE_START_EVENT) {
      const bool is_block = event.type == YAML_MAPPING_START_EVENT
                                ? event.data.mapping_start.style == YAML_BLOCK_MAPPING_STYLE
                                : event.data.sequence_start.style == YAML_BLOCK_SEQUENCE_STYLE;
      min_indents_.push_back(is_block ? event.end_mark.column + 1 : min_indents_.back());
    } else if (event.type == YAML_MAPPING_END_EVENT || event.type == YAML_SEQUENCE_END_EVENT) {
      min_indents_.pop_back();
    } else if (event.type == YAML_SCALAR_EVENT && event.data.scalar.quoted_implicit != 0) {
      for (size_t line = event.start_mark.line + 1; line <= event.end_mark.line; ++line) {
        if (GetIndent(line) >= min_indents_.back()) continue;
        throw YamlParseError(GetLineNumber(event.start_mark),
                             absl::StrCat("quoted string is not closed before line ", line + 1));
      }
    }
  }

 private:
  // An empty line counts as infinitely indented. Zero bytes are skipped, since UTF-16 has one next
  // to each space.
  size_t GetIndent(size_t line) const {
    constexpr size_t kInfiniteIndent = std::numeric_limits<int>::max();
    if (line >= lines_.size()) return kInfiniteIndent;
    const size_t end = lines_[line].find_first_not_of(absl::string_view(" \r\0", 3));
    if (end == absl::string_view::npos) return kInfiniteIndent;
    return static_cast<size_t>(std::ranges::count(lines_[line].substr(0, end), ' '));
  }

  const std::vector<absl::string_view> lines_;
  std::vector<size_t> min_indents_ = {0};
};

std::vector<YamlRef> ReadDocuments(const std::string& text) {
  yaml_parser_t parser;
  if (yaml_parser_initialize(&parser) == 0) throw std::bad_alloc();
  const absl::Cleanup free_parser = [&] { yaml_parser_delete(&parser); };
  yaml_parser_set_input_string(&parser, reinterpret_cast<const yaml_char_t*>(text.data()),
                               text.size());
  YamlTreeBuilder builder;
  UnclosedQuoteChecker quote_checker(text);
  while (true) {
    yaml_event_t event;
    if (yaml_parser_parse(&parser, &event) == 0) ThrowLibyamlError(parser, text);
    const absl::Cleanup free_event = [&] { yaml_event_delete(&event); };
    if (event.type == YAML_STREAM_END_EVENT) return builder.TakeDocuments();
    quote_checker.OnEvent(event);
    builder.OnEvent(event);
  }
}

// Returns an error suffix if `error_line` (1-based) or the preceding line has tab indentation or a
// no-break space. Otherwise returns "".
std::string DescribeWhitespaceError(absl::string_view text, int error_line) {
  int line_number = 0;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    if (++line_number > error_line) break;
    if (line_number < error_line - 1) continue;
    if (line.substr(0, line.find_first_not_of(" \t")).find('\t') != line.npos) {
      return absl::StrCat("; line ", line_number,
                          " is indented with a tab, but YAML requires spaces");
    }
    if (absl::StrContains(line, "\u00a0")) {
      return absl::StrCat("; line ", line_number,
                          " contains a no-break space (U+00A0); replace it with an ASCII space");
    }
  }
  return "";
}

}  // namespace

const YamlNode* YamlNode::Find(absl::string_view key) const {
  const auto found =
      std::ranges::find_if(fields, [&](const Field& field) { return field.key->text == key; });
  return found == fields.end() ? nullptr : found->value.get();
}

std::optional<bool> YamlNode::ToBool() const {
  const std::string word = absl::AsciiStrToLower(text);
  bool value = word == "on";
  if (word == "on" || word == "off" || absl::SimpleAtob(word, &value)) return value;
  return std::nullopt;
}

absl::StatusOr<std::vector<YamlRef>> ParseYaml(absl::string_view text,
                                               absl::string_view error_prefix) {
  const std::string normalized = NormalizeYaml(text);
  try {
    return ReadDocuments(normalized);
  } catch (const YamlParseError& error) {
    return absl::InvalidArgumentError(
        absl::StrCat(error_prefix, error.line, ": invalid YAML or JSON: ", error.what(),
                     DescribeWhitespaceError(normalized, error.line)));
  }
}

}  // namespace allot
