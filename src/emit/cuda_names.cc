#include "emit/cuda_names.h"

#include <algorithm>
#include <cctype>

namespace tw {
namespace {

// Names are in lower case and start with a letter, which leaves few macros and built-ins to avoid.
constexpr std::string_view kReserved =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t"
    " class co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue"
    " decltype default delete do double dynamic_cast else enum explicit export extern false float for friend"
    " goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private"
    " protected public register reinterpret_cast requires return short signed sizeof static static_assert"
    " static_cast struct switch template this thread_local throw true try typedef typeid typename typeof"
    " union unsigned using virtual void volatile wchar_t while xor xor_eq"
    " errno linux math_errhandling stderr stdin stdout unix"
    " copysignf fabsf floor_div floor_mod fmaf int8_t int64_t max min shared_memory uint32_t ";

}  // namespace

std::string CudaNames::fresh(std::string_view wanted) {
  std::string stem(wanted);
  std::ranges::transform(stem, stem.begin(), [](unsigned char c) { return std::tolower(c); });
  if (stem.starts_with('_')) stem.insert(0, "value");
  const auto is_taken = [&](const std::string& name) {
    return std::ranges::find(taken_, name) != taken_.end() ||
           kReserved.find(" " + name + " ") != std::string_view::npos;
  };
  std::string name = stem;
  if (std::isdigit(stem.back()) != 0) stem += '_';
  for (int i = 2; is_taken(name); ++i) name = stem + std::to_string(i);
  return taken_.emplace_back(name);
}

}  // namespace tw
