// A contender that calls a function on its own copy of the inputs, held as the arrays of any library.
#pragma once

#include <array>
#include <iterator>
#include <span>
#include <tuple>
#include <type_traits>

#include "contender.hpp"

namespace bench {

/// How a library's arrays are made (`from`), read (`values`) and marked as changed (`rewrite`).
template <class Array>
struct array_traits;

/// The function returns an array, a tuple of them, or nothing.
template <class Array, std::size_t Count, class Function>
class bound_function final : public contender {
 public:
  bound_function(Function function, const std::vector<array>& inputs, std::array<bool, Count> changes = {})
      : function_(std::move(function)), changes_(changes) {
    for (std::size_t i = 0; i < Count; ++i) inputs_[i] = array_traits<Array>::from(inputs[i]);
  }

  void call(int times) override {
    for (int i = 0; i < times; ++i) {
      for (std::size_t k = 0; k < Count; ++k) {
        if (changes_[k]) array_traits<Array>::rewrite(inputs_[k]);
      }
      const auto results = invoke();
      // The optimiser must believe that the results are read and that the inputs may have changed.
      asm volatile("" : : "r"(&results) : "memory");
    }
  }

  void call_and_keep() override {
    auto results = invoke();
    kept_.assign(std::move_iterator(results.begin()), std::move_iterator(results.end()));
  }

  std::vector<array> kept() const override { return to_arrays(kept_); }
  std::vector<array> inputs() const override { return to_arrays(inputs_); }

 private:
  static std::vector<array> to_arrays(std::span<const Array> arrays) {
    std::vector<array> all;
    all.reserve(arrays.size());
    for (const Array& one : arrays) all.push_back(array_traits<Array>::values(one));
    return all;
  }

  auto invoke() {
    using result = decltype(std::apply(function_, inputs_));
    if constexpr (std::is_void_v<result>) {
      std::apply(function_, inputs_);
      return std::array<Array, 0>{};
    } else if constexpr (requires { std::tuple_size<result>::value; }) {
      return std::apply([](auto... each) { return std::array{Array(std::move(each))...}; },
                        std::apply(function_, inputs_));
    } else {
      return std::array{Array(std::apply(function_, inputs_))};
    }
  }

  Function function_;
  std::array<bool, Count> changes_;
  std::array<Array, Count> inputs_;
  std::vector<Array> kept_;
};

}  // namespace bench
