#pragma once

#include <cstring>
#include <string>

namespace allot::web {

// Natural sort order: "node2" precedes "node10".
struct NaturalLess {
  bool operator()(const std::string& a, const std::string& b) const {
    return strverscmp(a.c_str(), b.c_str()) < 0;
  }
};

}  // namespace allot::web
