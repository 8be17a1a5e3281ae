// One launch: collects a kernel's arguments under the names that its source uses.
//
// Sizes, strides and scalars are arguments, so a source depends only on types, ranks and the constants that
// are named here. A warm call looks its kernel up by those, and writes no text.
#pragma once

#include <dyn/ir/loop.hpp>
#include <dyn/targets/gpu/batch.hpp>

namespace dyn::detail::gpu {

/// A name in generated source, such as "s3" or "s3_1". The stem is always a literal of the library's.
struct symbol_name {
  // NOLINTNEXTLINE(google-explicit-constructor)
  symbol_name(const char* text, int first = -1, int second = -1) : stem(text), numbers{first, second} {}

  std::string text() const {
    return numbers[0] < 0   ? stem
           : numbers[1] < 0 ? join({stem, numbers[0]})
                            : join({stem, numbers[0], "_", numbers[1]});
  }

  const char* stem;
  int numbers[2];
};

/// The text of a kernel without its declarations.
struct kernel_source {
  std::string definitions;  // functions, tables and macros
  std::string body;
};

/// The type that holds an element in memory.
inline std::string_view stored_type(dtype type) {
  return element_size(type) == 1 ? "u8" : element_size(type) == 2 ? "u16" : name_of(loaded_type(type));
}

/// Defines a macro that stands for several lines.
inline std::string statement_macro(std::string_view head, std::string_view lines) {
  std::string macro = join({"#define ", head, " { "});
  for (const char c : lines) macro += c == '\n' ? std::string_view(" \\\n") : std::string_view(&c, 1);
  return macro + " }\n";
}

class kernel_call {
 public:
  kernel_call(batch& work, step_cache& cache) : work_(work), cache_(cache) {}

  /// A variable of the index type `ix`, which has 32 bits if every size and offset of this launch allows.
  kernel_call& integer(symbol_name name, std::int64_t value) {
    declare({role::integer, name});
    add_word(value);
    return may_count_to(std::abs(value));
  }

  /// A macro for a number. Each value gives another kernel.
  kernel_call& constant(symbol_name name, std::int64_t value) {
    return declare({role::constant, name, value});
  }

  /// For an array `x`, gives `x_get(offset)`, which widens the element to the type `x_t`, and in memory also
  /// `x_set(offset, value)`. Sums of the type `x_sum_t` wrap where those of `x_t` would overflow.
  kernel_call& array(symbol_name name, const device_array& array) {
    declare({role::array, name, static_cast<std::int64_t>(array.from), array.type});
    if (array.from != device_array::source::position) words_.push_back(array.word);
    if (array.from != device_array::source::value) add_word(array.offset);
    return may_count_to(std::max(array.capacity, std::abs(array.offset) + array.reach()));
  }

  /// Gives `name(position)`, the offset at a row-major position.
  kernel_call& offsets(const char* name, const strided& view) {
    const strided fewest = view.merged();
    for (int d = 0; d < static_cast<int>(fewest.rank()); ++d) {
      if (d != 0) integer({name, d, 0}, fewest.sizes[d]);
      integer({name, d, 1}, fewest.strides[d]);
    }
    return declare({role::offsets, name, static_cast<std::int64_t>(fewest.rank())});
  }

  /// Says that the kernel computes an index this large.
  kernel_call& may_count_to(std::int64_t largest) {
    // The margin is for indices that run past the end, in the last tile or stride.
    has_wide_indices_ = has_wide_indices_ || largest >= (std::int64_t{1} << 31) - (1 << 22);
    return *this;
  }

  /// Adds to the key something that the source depends on.
  void depends_on(std::int64_t choice) { key_.push_back(choice); }

  std::size_t argument_words() const { return words_.size(); }

  /// `write` gives the `kernel_source`, and is called only if the kernel is new. `family` tells it from the
  /// other sources of the same step.
  template <class Write>
  void launch_groups(std::int64_t groups, const void* family, Write write) {
    if (groups == 0 || work_.is_dry) return;
    may_count_to(groups * group_size);
    key_.push_back(reinterpret_cast<std::intptr_t>(family));
    key_.push_back(has_wide_indices_ ? 1 : 0);
    const auto build = [&] { return work_.device.kernels.get(whole_source(write())); };
    work_.add({cache_.get<kernel>(key_, build), nullptr, groups}, words_);
  }

  void launch_groups(std::int64_t groups, const char* body) {
    launch_groups(groups, body, [&] { return kernel_source{{}, body}; });
  }

  /// Runs `body` for each `item` from 0 up to `items`, on a thread of its own.
  void launch(std::int64_t items, const char* body) {
    launch(items, body, [] { return std::string(); });
  }

  /// Runs `body` for each `item`, after the functions and macros that `define` gives.
  template <class Define>
  void launch(std::int64_t items, const char* body, Define define) {
    integer("items", items).launch_groups(ceil_div(items, group_size), body, [&] {
      return kernel_source{define(), join({"const ix item = ITEM;\nif (item >= items) return;", body})};
    });
  }

 private:
  enum class role : std::uint8_t { integer, constant, array, offsets };
  struct declaration {
    role what;
    symbol_name name;
    std::int64_t number = 0;  // a constant's value, an array's source, or the rank of some offsets
    dtype type = dtype::float32;
  };

  kernel_call& declare(const declaration& next) {
    declarations_.push_back(next);
    const std::int64_t words[] = {reinterpret_cast<std::intptr_t>(next.name.stem), next.number,
                                  (next.name.numbers[0] + 1) | (next.name.numbers[1] + 1) << 16 |
                                      static_cast<int>(next.type) << 24 | static_cast<int>(next.what) << 28};
    key_.append(words);
    return *this;
  }

  void add_word(std::int64_t value) { words_.push_back(static_cast<std::uint64_t>(value)); }

  struct declarations_text {
    std::string macros, parameters, variables;

    void add_integer(const std::string& name) {
      append(parameters, {", const i64 ", name, "_word"});
      append(variables, {"const ix ", name, " = (ix)", name, "_word;\n"});
    }

    void add_array(const std::string& x, device_array::source from, dtype type) {
      const lane_type lane = loaded_type(type);
      const std::string_view stored = stored_type(type);
      append(macros, {"typedef ", name_of(lane), " ", x, "_t; typedef ",
                      is_floating(lane) ? name_of(lane)
                      : is_64_bit(lane) ? "u64"
                                        : "u32",
                      " ", x, "_sum_t;\n"});
      append(macros, {"#define ", x, "_get(i) "});
      if (from == device_array::source::memory) {
        append(parameters, {", GLOBAL ", stored, "* const ", x, "_memory, const i64 ", x, "_start"});
        append(variables, {"GLOBAL ", stored, "* const ", x, " = ", x, "_memory + ", x, "_start;\n"});
        append(macros, {"widen_", type, "(", x, "[i])\n#define ", x, "_set(i, value) (", x, "[i] = narrow_",
                        type, "(value))\n"});
      } else if (from == device_array::source::value) {
        append(parameters, {", const u64 ", x, "_bits"});
        const std::string bits =
            is_floating(lane) && element_size(type) >= 4
                ? join({"as_", stored, "((", is_64_bit(lane) ? "u64" : "u32", ")", x, "_bits)"})
                : join({"(", stored, ")", x, "_bits"});
        append(macros, {"widen_", type, "(", bits, ")\n"});
      } else {
        append(parameters, {", const i64 ", x, "_start"});
        append(macros, {"(", x, "_start + (i))\n"});
      }
    }

    void add_offsets(const char* name, int rank) {
      append(macros, {"#define ", name, "(i) (0"});
      std::string position = "(i)";
      for (int d = rank; d-- > 0;) {
        const std::string size = symbol_name(name, d, 0).text();
        append(macros, {" + ", position, d != 0 ? " % " + size : "", " * ", symbol_name(name, d, 1).text()});
        position += " / " + size;
      }
      macros += ")\n";
    }
  };

  std::string whole_source(const kernel_source& source) const {
    const device_facts& facts = work_.device.hardware->facts;
    if (words_.size() > facts.most_argument_words) {
      fail<device_error>({"a kernel needs ", words_.size(), " arguments, and ", facts.description, " takes ",
                          facts.most_argument_words, "; use tensors with fewer dimensions"});
    }
    declarations_text text;
    for (const declaration& each : declarations_) {
      const std::string name = each.name.text();
      if (each.what == role::integer) text.add_integer(name);
      if (each.what == role::constant) append(text.macros, {"#define ", name, " ", each.number, "\n"});
      if (each.what == role::array)
        text.add_array(name, static_cast<device_array::source>(each.number), each.type);
      if (each.what == role::offsets) text.add_offsets(each.name.stem, static_cast<int>(each.number));
    }
    std::string whole = join({"typedef ", has_wide_indices_ ? "i64" : "i32", " ix;\n", text.macros,
                              source.definitions, "KERNEL ", kernel_name, "(", text.parameters.substr(2),
                              ") {\n", text.variables, source.body, "}\n"});
    if (!facts.has_double && whole.find("f64") != std::string::npos) {
      fail<device_error>({"this op computes in double, which ", facts.description,
                          " lacks; run it on the CPU, and move its result with dyn::to"});
    }
    return whole;
  }

  batch& work_;
  step_cache& cache_;
  list<declaration> declarations_;
  list<std::uint64_t> words_;
  list<std::int64_t> key_;
  bool has_wide_indices_ = false;
};

}  // namespace dyn::detail::gpu
