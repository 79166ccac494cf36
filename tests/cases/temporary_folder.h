#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include "support/error.h"

namespace tw::test {

class TemporaryFolder {
 public:
  TemporaryFolder() { TW_CHECK(mkdtemp(path_.data())); }
  TemporaryFolder(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "tilewright-XXXXXX";
};

}  // namespace tw::test
