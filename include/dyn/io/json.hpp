// A JSON value in memory. nlohmann's own can end the program when memory runs out: its destructor allocates.
#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace dyn::detail::io {

/// A JSON value, which starts as null. Its destructor recurses, so whoever builds one limits its depth.
class json {
 public:
  using items = std::vector<json>;
  using members = std::map<std::string, json, std::less<>>;

  json() = default;
  json(bool value) : held_(value) {}
  template <std::integral Integer>
  json(Integer value) {
    if (std::is_signed_v<Integer> || static_cast<std::int64_t>(value) >= 0)
      held_ = static_cast<std::int64_t>(value);
    else
      held_ = static_cast<std::uint64_t>(value);
  }
  explicit json(double value) : held_(value) {}
  template <std::convertible_to<std::string_view> Text>
  json(const Text& text) : held_(std::make_unique<std::string>(text)) {}

  template <class... Items>
  static json array(Items... each) {
    json made;
    made.make<items>();
    (made.push_back(std::move(each)), ...);
    return made;
  }
  static json object() {
    json made;
    made.make<members>();
    return made;
  }

  /// Appends to an array, and returns the new item. A null value first becomes an array.
  json& push_back(json item) { return make<items>().emplace_back(std::move(item)); }
  json& back() { return make<items>().back(); }
  /// A member of an object, which is added if it is missing. A null value first becomes an object.
  json& operator[](std::string_view key) { return make<members>()[std::string(key)]; }

  bool is_null() const { return held_.index() == 0; }
  /// What it holds, if that is a `T`. Only an integer too large for `int64_t` is a `uint64_t`.
  template <class T>
  const T* get_if() const {
    if constexpr (std::is_arithmetic_v<T>) {
      return std::get_if<T>(&held_);
    } else {
      const auto* box = std::get_if<std::unique_ptr<T>>(&held_);
      return box != nullptr ? box->get() : nullptr;
    }
  }

 private:
  template <class T>
  T& make() {
    if (is_null()) held_ = std::make_unique<T>();
    return *std::get<std::unique_ptr<T>>(held_);
  }

  // The pointers keep a value at 16 bytes. A file's header can hold one value for every two of its bytes.
  std::variant<std::monostate, bool, std::int64_t, std::uint64_t, double, std::unique_ptr<std::string>,
               std::unique_ptr<items>, std::unique_ptr<members>>
      held_;
};

}  // namespace dyn::detail::io
