#include "support/error.h"

#include <string_view>

namespace tw {

void check_failed(const char* condition, const char* file, int line) {
  const std::string_view path = file;
  throw std::logic_error(fmt::format("internal error at {}:{}: {}; please report it",
                                     path.substr(path.rfind('/') + 1), line, condition));
}

}  // namespace tw
