// Moves the elements of one turn of a loop between memory and registers, and between lanes of two widths.
#pragma once

#include <dyn/plan/kernel_generator.hpp>
#include <dyn/targets/x86/arithmetic.hpp>

namespace dyn::detail::x86 {

/// The registers that hold one value for all the elements of a turn.
struct vectors {
  static constexpr std::size_t most_interleaved = 4;
  id part[2 * most_interleaved] = {none};  // 64-bit lanes beside 32-bit ones take twice as many
};

class element_mover {
  using enum mnemonic;
  using access = kernel_recipe::access;

 public:
  /// It moves `lanes` elements of each turn of the body, from `first_lane` on. Operands whose access is
  /// `first_in_body` or a later one are loaded in each turn.
  element_mover(machine_builder& code, const machine_body& body, access first_in_body,
                std::size_t first_lane = 0, std::size_t lanes = 0)
      : code_(code),
        first_lane_(first_lane),
        lanes_(lanes != 0 ? lanes : body.lanes),
        is_ragged_(body.is_ragged),
        first_in_body_(first_in_body) {}

  std::size_t register_lanes(lane_type type) const { return registers_.words() / (is_64_bit(type) ? 2 : 1); }
  std::size_t lanes_of(lane_type type, std::size_t part) const {
    return std::min(register_lanes(type), lanes_ - part * register_lanes(type));
  }
  std::size_t part_count(lane_type type) const {
    return (lanes_ + register_lanes(type) - 1) / register_lanes(type);
  }
  bool fills_registers(lane_type type) const { return lanes_ % register_lanes(type) == 0; }
  vector_arithmetic arithmetic(lane_type type, std::size_t part) const {
    return {code_, type, lanes_of(type, part) < register_lanes(type)};
  }

  /// A bit for each 32-bit lane of a register that is in use.
  std::uint64_t sign_bits(lane_type type) const {
    return (std::uint64_t{1} << registers_.words() / (fills_registers(type) ? 1 : 2)) - 1;
  }

  /// In a ragged turn, replaces the lanes that lie past the end of the row.
  id within_row(id x, id otherwise, lane_type type, std::size_t part) const {
    return is_ragged_ ? arithmetic(type, part).op(blend, otherwise, x, tail_mask(touch(0, type, part))) : x;
  }
  /// In a ragged turn of one register, moves the lanes of the row to the end of the register.
  id in_last_lanes(id x, lane_type type) const {
    if (!is_ragged_) return x;
    const vector_arithmetic words(code_, lane_type::int32);
    const id left = elements_left_in_row(),
             own = lane_constant({}, [](std::size_t lane, std::size_t) { return lane; });
    return words.op(permute, words.op(add_int, own, is_64_bit(type) ? words.op(add_int, left, left) : left),
                    x);
  }

  /// How many elements further on each lane of an indexed load lies. Only 64-bit ones may be negative.
  struct lane_offsets {
    vectors values;
    lane_type type;
    bool are_equal;  // and so are all the lanes of its result
  };

  [[gnu::cold]] vectors read(id index, kernel_recipe::operand from,
                             const lane_offsets* offsets = nullptr) const {
    const lane_type type = loaded_type(from.type);
    vectors value;
    for (std::size_t part = 0; part < part_count(type); ++part) {
      const vector_arithmetic on = arithmetic(type, part);
      const machine_op touched = touch(index, type, part);
      const id raw = offsets != nullptr ? gather(touched, from, *offsets) : read_packed(touched, from);
      value.part[part] =
          from.type == dtype::boolean    ? on.op(greater_int, on.op(byte_to_int, raw), on.number(0))
          : from.type == dtype::uint8    ? on.op(byte_to_int, raw)
          : from.type == dtype::int8     ? on.op(signed_byte_to_int, raw)
          : from.type == dtype::int16    ? on.op(signed_word_to_int, raw)
          : from.type == dtype::uint16   ? on.op(word_to_int, raw)
          : from.type == dtype::half     ? on.op(half_to_float, raw)
          : from.type == dtype::bfloat16 ? on.op(shift_left, on.op(word_to_int, raw), on.number(16))
                                         : raw;
    }
    return value;
  }

  /// Stores a value that has already been rounded to the element type.
  [[gnu::cold]] void write(id index, kernel_recipe::operand to, const vectors& value) const {
    const lane_type type = loaded_type(to.type);
    for (std::size_t part = 0; part < part_count(type); ++part) {
      const vector_arithmetic on = arithmetic(type, part);
      const auto packed = [&](id x) {
        return registers_.is_avx512() ? on.op(int_to_word, x) : on.op(pack_words, x, on.op(high_half, x));
      };
      id x = value.part[part];
      // AVX2 packs with saturation, so a negative number must lose the copies of its sign first.
      if (!registers_.is_avx512() && (to.type == dtype::int8 || to.type == dtype::int16))
        x = on.op(bit_and, x, on.number(to.type == dtype::int8 ? 0xff : 0xffff));
      if (to.type == dtype::half) {
        x = code_[x].code == half_to_float ? code_[x].operands[0] : on.op(float_to_half, x);
      } else if (to.type == dtype::bfloat16) {
        x = packed(on.op(shift_right, x, on.number(16)));
      } else if (element_size(to.type) == 2) {
        x = packed(x);
      } else if (element_size(to.type) == 1) {
        if (to.type == dtype::boolean) x = on.op(bit_and, x, on.number(1));
        x = registers_.is_avx512() ? on.op(int_to_byte, x) : on.op(pack_bytes, packed(x), packed(x));
      }
      if (part == 0 || to.how > access::per_row) write_packed(touch(index, type, part), to, x);
    }
  }

  /// Writes the three operands from `index` on, which are the coordinates of points.
  [[gnu::cold]] void write_points(id index, kernel_recipe::operand to,
                                  const vectors (&coordinates)[3]) const {
    if (!shuffles_points(to)) {
      for (id k = 0; k < 3; ++k) write(index + k, to, coordinates[k]);
      return;
    }
    for (std::size_t part = 0; part < part_count(loaded_type(to.type)); ++part) {
      machine_op points = touch(index, loaded_type(to.type), part);
      const std::size_t lanes = points.lanes;
      id three[3];
      for (std::size_t k = 0; k < 3; ++k)
        three[k] = permuted(points, coordinates[k].part[part],
                            [&](std::size_t lane) { return point_in(lane, k, lanes); });
      points.code = store;
      for (std::size_t k = 0; k < 3; ++k) {
        points.operands[0] = merged(points, three, [&](std::size_t lane) { return (k * lanes + lane) % 3; });
        code_.add(third_of_points(points, k));
      }
    }
  }

  /// As `static_cast` does to each lane.
  [[gnu::cold]] vectors convert(vectors x, lane_type from, lane_type to) const {
    using enum lane_type;
    const vector_arithmetic wide(code_, int64);
    if (!is_64_bit(from) && is_64_bit(to)) {
      x = widened(x, from == float32 ? float_to_double
                     : to == float64 ? int_to_double
                     : from == int32 ? sign_extend
                                     : zero_extend);
      from = from == float32 ? float64 : to;
    }
    const bool changes_kind = is_floating(from) != is_floating(to);
    for (std::size_t part = 0; part < part_count(from) && changes_kind; ++part) {
      id& each = x.part[part];
      if (!is_64_bit(from))
        each = arithmetic(from, part).op(to == float32 ? int_to_float : float_to_int, each);
      else if (from == int64)
        each = wide.int64_to_double(to == float32 ? wide.rounded_to_odd(each) : each);
      else if (to == int64)
        each = wide.double_to_int64(each);
    }
    if (!is_64_bit(from) || is_64_bit(to)) return x;
    return narrowed(x, to == float32            ? double_to_float
                       : from == float64        ? double_to_int
                       : registers_.is_avx512() ? int64_to_int
                                                : low_words);
  }

 private:
  bool varies(id value) const { return code_[value].runs == level::each_vector; }

  machine_op touch(id operand, lane_type type, std::size_t part) const {
    return {.code = load,
            .is_64_bit = is_64_bit(type),
            .first_lane = static_cast<std::uint8_t>(first_lane_ + part * register_lanes(type)),
            .lanes = static_cast<std::uint8_t>(lanes_of(type, part)),
            .runs = level::each_vector,
            .bits = operand};
  }

  /// A register whose 32-bit words are `number(lane, word within that lane)`.
  template <class Number>
  id lane_constant(const machine_op& like, Number number) const {
    const std::size_t words = like.is_64_bit ? 2 : 1;
    std::uint64_t bits = 0;
    for (std::size_t word = 0; word < registers_.words(); ++word)
      bits |= std::uint64_t{number(word / words, word % words)} << (4 * word);
    return code_.add({.code = mnemonic::lane_numbers, .bits = bits});
  }

  // The points (x, y, z) for one register of lanes take three registers in memory. As 3 and the number of
  // lanes have no common factor, one coordinate of all those points lies in as many different lanes, so two
  // merges and a permutation collect it.

  bool shuffles_points(kernel_recipe::operand operand) const {
    return operand.how > access::strided && !is_ragged_ && fills_registers(loaded_type(operand.type));
  }

  /// The load or store of one of the three registers in memory that a register of points takes.
  static machine_op third_of_points(machine_op points, std::size_t which) {
    points.first_lane = static_cast<std::uint8_t>(3 * std::size_t{points.first_lane} + which * points.lanes);
    return points;
  }

  /// Each lane comes from the one of three registers that `source(lane)` names.
  template <class Source>
  id merged(const machine_op& like, const id (&three)[3], Source source) const {
    id result = three[0];
    for (std::size_t k = 1; k < 3; ++k) {
      if (registers_.is_avx512()) {
        const vector_arithmetic on(code_, lane_type::int32);
        const id sources = lane_constant(like, [&](std::size_t lane, std::size_t) { return source(lane); });
        result = on.op(mnemonic::blend, result, three[k], on.op(mnemonic::equal_int, sources, on.number(k)));
        continue;
      }
      std::uint64_t words = 0;
      for (std::size_t word = 0; word < 8; ++word)
        words |= source(word * like.lanes / 8) == k ? 1U << word : 0;
      result = code_.add({.code = mnemonic::merge, .operands = {result, three[k], none}, .bits = words});
    }
    return result;
  }

  /// Lane `i` of the result is lane `source(i)` of `x`.
  template <class Source>
  id permuted(const machine_op& like, id x, Source source) const {
    const id order = lane_constant(like, [&](std::size_t lane, std::size_t word) {
      return source(lane) * (like.is_64_bit ? 2 : 1) + word;
    });
    return code_.add({.code = mnemonic::permute, .operands = {order, x, none}});
  }

  /// The point whose coordinate lies in a lane of memory.
  static std::size_t point_in(std::size_t lane, std::size_t coordinate, std::size_t lanes) {
    while (lane % 3 != coordinate) lane += lanes;
    return lane / 3;
  }

  [[gnu::cold]] id read_coordinate(machine_op points, access how) const {
    const std::size_t coordinate =
        static_cast<std::size_t>(how) - static_cast<std::size_t>(access::first_of_three);
    const std::size_t lanes = points.lanes;
    points.bits -= coordinate;
    id three[3];
    for (std::size_t k = 0; k < 3; ++k) three[k] = code_.add(third_of_points(points, k));
    const id mixed = merged(points, three, [&](std::size_t lane) {
      return (3 * point_in(lane, coordinate, lanes) + coordinate) / lanes;
    });
    return permuted(points, mixed, [&](std::size_t point) { return (3 * point + coordinate) % lanes; });
  }

  id elements_left_in_row() const { return code_.add({.code = elements_left, .runs = level::each_vector}); }

  /// Which lanes of a ragged turn are within the row.
  id tail_mask(const machine_op& touched) const {
    const id left = elements_left_in_row();
    const id numbers =
        lane_constant(touched, [&](std::size_t lane, std::size_t) { return touched.first_lane + lane; });
    return vector_arithmetic(code_, lane_type::int32).op(greater_int, left, numbers);
  }

  /// Whether an operand is moved one element at a time. Only elements of 4 and 8 bytes have masked moves.
  bool goes_by_lanes(kernel_recipe::operand operand) const {
    return operand.how != access::contiguous || (is_ragged_ && element_size(operand.type) < 4);
  }

  /// Cuts an op on elements that go one at a time, and calls `visit(op, number)` for each piece.
  template <class Visit>
  static void for_each_piece(machine_op op, kernel_recipe::operand operand, Visit visit) {
    const std::size_t pieces = std::max<std::size_t>(1, op.lanes * element_size(operand.type) / piece_bytes);
    op.lanes = static_cast<std::uint8_t>(op.lanes / pieces);
    for (std::size_t number = 0; number < pieces; ++number, op.first_lane += op.lanes) visit(op, number);
  }
  id insert_piece(id whole, std::size_t number, const machine_op& load_piece) const {
    const id loaded = code_.add(load_piece);
    return number == 0
               ? loaded
               : code_.add({.code = mnemonic::with_piece, .operands = {whole, loaded, none}, .bits = number});
  }

  id read_packed(machine_op op, kernel_recipe::operand from) const {
    if (from.how == access::fixed || from.how == access::per_row) {
      const level runs = from.how >= first_in_body_  ? level::each_vector
                         : from.how == access::fixed ? level::each_call
                                                     : level::each_row;
      return code_.add({.code = load_repeated, .runs = runs, .bits = op.bits});
    }
    if (shuffles_points(from)) return read_coordinate(op, from.how);
    if (!goes_by_lanes(from)) {
      if (is_ragged_) op.code = load_masked, op.operands[0] = tail_mask(op);
      return code_.add(op);
    }
    op.code = load_lanes;
    id whole = none;
    for_each_piece(op, from, [&](const machine_op& own, std::size_t number) {
      whole = insert_piece(whole, number, own);
    });
    return whole;
  }

  id gather(machine_op op, kernel_recipe::operand from, const lane_offsets& offsets) const {
    op.code = mnemonic::load_gathered;
    op.is_64_bit = is_64_bit(offsets.type);
    if (offsets.are_equal) op.lanes = op.first_lane = 0;
    const std::size_t each = register_lanes(offsets.type);
    id whole = none;
    for_each_piece(op, from, [&](machine_op own, std::size_t number) {
      const id* const first =
          &offsets.values.part[offsets.are_equal ? 0 : (own.first_lane - first_lane_) / each];
      own.operands[0] = first[0];
      own.operands[1] = own.lanes > each ? first[1] : none;
      if (!offsets.are_equal) own.first_lane = static_cast<std::uint8_t>(own.first_lane - first_lane_);
      whole = insert_piece(whole, number, own);
    });
    return whole;
  }

  void write_packed(machine_op op, kernel_recipe::operand to, id x) const {
    op.operands[0] = x;
    op.code = goes_by_lanes(to) ? store_lanes : is_ragged_ ? store_masked : store;
    if (to.how <= access::per_row) op.lanes = 1;
    if (op.code == store_masked) op.operands[1] = tail_mask(op);
    if (op.code != store_lanes) return void(code_.add(op));
    for_each_piece(op, to, [&](machine_op own, std::size_t number) {
      if (number != 0)
        own.operands[0] = code_.add({.code = mnemonic::piece, .operands = {x, none, none}, .bits = number});
      code_.add(own);
    });
  }

  vectors widened(const vectors& x, mnemonic how) const {
    const vector_arithmetic wide(code_, lane_type::int64);
    vectors result;
    for (std::size_t part = 0; part < part_count(lane_type::int64); ++part) {
      const id whole = x.part[part / 2];
      result.part[part] = wide.op(how, part % 2 == 0 || !varies(whole) ? whole : wide.op(high_half, whole));
    }
    return result;
  }

  vectors narrowed(const vectors& x, mnemonic how) const {
    const vector_arithmetic wide(code_, lane_type::int64);
    const auto half_of = [&](id whole) {
      return wide.op(how, whole, how == low_words ? wide.op(high_half, whole) : none);
    };
    vectors result;
    for (std::size_t part = 0; part < part_count(lane_type::int32); ++part) {
      const id low = half_of(x.part[varies(x.part[0]) ? 2 * part : 0]);
      result.part[part] = !varies(x.part[0]) ? wide.op(join, low, low)
                          : lanes_of(lane_type::int32, part) < registers_.words()
                              ? low
                              : wide.op(join, low, half_of(x.part[2 * part + 1]));
    }
    return result;
  }

  machine_builder& code_;
  register_file registers_ = code_.registers();
  std::size_t first_lane_, lanes_;
  bool is_ragged_;
  access first_in_body_;
};

}  // namespace dyn::detail::x86
