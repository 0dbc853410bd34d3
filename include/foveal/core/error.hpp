// The exception that bad input raises.
#pragma once

#include <array>
#include <charconv>
#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

#include "foveal/core/compiler.hpp"

namespace foveal {

struct error : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

namespace detail {

FOVEAL_COLD inline std::string to_text(double number, int digits) {
  std::array<char, 32> letters{};
  return {letters.data(), std::to_chars(letters.data(), letters.data() + letters.size(), number,
                                        std::chars_format::general, digits)
                              .ptr};
}

// One piece of a message. It only refers to its content, so a check costs no code until it fails.
class phrase {
 public:
  phrase(const char* text) : text_(text) {}
  phrase(std::string_view text) : text_(text) {}
  phrase(const std::string& text) : text_(text) {}
  phrase(std::integral auto number) : digits_(19), number_(static_cast<double>(number)) {}
  phrase(double number) : digits_(7), number_(number) {}
  phrase(std::span<const std::ptrdiff_t> list) : list_(list) {}

  FOVEAL_COLD std::string text() const {
    if (digits_ > 0) return to_text(number_, digits_);
    if (list_.data() == nullptr) return std::string(text_);
    std::string items;
    for (const auto item : list_) items += (items.empty() ? "" : ", ") + phrase(item).text();
    return "[" + items + "]";
  }

 private:
  std::string_view text_;
  int digits_ = 0;
  double number_ = 0;
  std::span<const std::ptrdiff_t> list_;
};

FOVEAL_COLD inline std::string sentence(std::initializer_list<phrase> phrases) {
  std::string text;
  for (const phrase& next : phrases) text += next.text();
  return text;
}

[[noreturn]] FOVEAL_COLD inline void refuse(std::initializer_list<phrase> phrases) {
  throw error("foveal: " + sentence(phrases));
}

}  // namespace detail
}  // namespace foveal
