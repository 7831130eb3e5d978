#include "allot/tests/support/files.h"

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <system_error>

#include "absl/strings/str_cat.h"

namespace allot::testing {

std::string ReadFile(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path);
  std::ostringstream content;
  content << file.rdbuf();
  return content.str();
}

void WriteFile(const std::string& path, absl::string_view content) {
  std::filesystem::create_directories(std::filesystem::absolute(path).parent_path());
  const std::string temp_path = path + ".tmp";
  if (!(std::ofstream(temp_path, std::ios::binary) << content << std::flush)) {
    throw std::runtime_error("cannot write " + path);
  }
  std::filesystem::rename(temp_path, path);
}

TempDir::TempDir() : path_(std::filesystem::temp_directory_path() / "allot-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) {
    throw std::system_error(errno, std::generic_category(), "mkdtemp");
  }
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TempDir::GetPath(absl::string_view name) const {
  return absl::StrCat(path_, "/", name);
}

std::string TempDir::CreateFile(absl::string_view name, absl::string_view content) const {
  WriteFile(GetPath(name), content);
  return GetPath(name);
}

}  // namespace allot::testing
