#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace tw {

// Compiled kernels, in a folder that processes share. No fault of the disk is an error: it is a miss.
class DiskCache {
 public:
  static constexpr uintmax_t kCapacity = 256 << 20;

  // TILEWRIGHT_CACHE_DIR, else the XDG cache folder. Empty, which turns the cache off, if there is no home.
  static std::filesystem::path default_folder();

  explicit DiskCache(std::filesystem::path folder, uintmax_t capacity = kCapacity)
      : folder_(std::move(folder)), capacity_(capacity) {}

  std::optional<std::string> find(std::string_view key) const;

  // Past the capacity, the entries that were used longest ago are removed.
  void store(std::string_view key, std::string_view value) const;

 private:
  std::filesystem::path path_of(std::string_view key) const;

  std::filesystem::path folder_;
  uintmax_t capacity_;
};

}  // namespace tw
