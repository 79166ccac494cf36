#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tw {

// Gives out C++ identifiers that hide nothing: no keyword, no macro, and no other name in scope.
class CudaNames {
 public:
  // The second "row" in scope is "row2".
  std::string fresh(std::string_view wanted);

  size_t open_scope() const { return taken_.size(); }
  void close_scope(size_t scope) { taken_.resize(scope); }

 private:
  std::vector<std::string> taken_;
};

}  // namespace tw
