// What the op table cannot show of the pointwise ops: updates, overloads and refusals.
#include "support/expect.hpp"

using namespace expect;

namespace {
struct flags : ints {};
std::ostream& operator<<(std::ostream& out, const flags& /*f*/) { return out << "flags"; }
}  // namespace

template <>
struct dyn::overrides<flags> {
  template <class Op, class... Args>
  static std::string_view apply(Op /*op*/, Args&&... /*args*/) {
    return Op::name;
  }
};

TEST_CASE("each compound assignment updates one variable") {
  const ints start{-7, 12};
  const auto updated = [&] {
    ints x = start;
    x %= 5;  // 3, 2
    x <<= ints{2, 1};
    x |= 1;  // 13, 5
    x &= 6;
    x ^= ints{12, 2};  // 8, 6
    x >>= 1;
    return x;
  };
  CHECK(gives(updated, {4, 3}));
  CHECK(holds(start, {-7, 12}));
  CHECK(refuses<dyn::shape_error>(
      [&] {
        ints x{1};
        return x |= start;
      },
      {"bitwise_or", "[2]", "[1]"}));
}

TEST_CASE("a shift is not output, and a negation still branches") {
  const ints x{1, 2};
  CHECK(printed(1 << x) == "tensor([2, 4], int32)");
  CHECK((!ints{0} ? 1 : 2) == 1);
  CHECK(gives(LATER(((x > 1) | (x < 0)) ^ !x), {0, 1}));

  const flags f{x};
  CHECK((f << 1) == "bitwise_left_shift");
  CHECK((x >> f) == "bitwise_right_shift");
  CHECK(~f == "bitwise_not");
  CHECK((!f) == "logical_not");
  std::ostringstream out;
  out << flags{x};
  CHECK(out.str() == "flags");
}

TEST_CASE("pointwise ops refuse arguments that make no sense") {
  CHECK(refuses(LATER(hardtanh(floats{1}, 3, 2)), {"hardtanh", "min_val 3", "max_val 2"}));
  CHECK(refuses(LATER(hardtanh(bytes{1})), {"hardtanh", "-1", "uint8"}));
  CHECK(refuses(LATER(masked_fill(ints{1}, bools{true}, -inf)), {"masked_fill", "-inf", "int32"}));
  CHECK(refuses<dyn::shape_error>(LATER(masked_fill(floats{1, 2, 3}, bools{true, false}, 0)),
                                  {"masked_fill", "[3]", "[2]"}));
}

TEST_CASE("new arguments of an activation need no new plan") {
  const auto f =
      dyn::compile([](const floats& x, double k) { return leaky_relu(x, k) + hardtanh(x, -k, k); });
  CHECK(holds(f(floats{-4, 4}, 0.5), {-2.5, 4.5}));
  CHECK(holds(f(floats{-4, 4}, 2.0), {-10, 6}));
  CHECK(f.stats().compiles == 1);
}
