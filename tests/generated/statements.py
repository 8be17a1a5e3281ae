"""Writes tests of long random C++ expressions, which the fuzzer cannot build at run time."""

import random
import sys
from dataclasses import dataclass
from pathlib import Path

SEED = 1
ONE_KERNEL_CASES = 12
MIXED_CASES = 12

FLOATING = ["float", "double", "dyn::half", "dyn::bfloat16"]
INTEGERS = ["std::int32_t", "std::int64_t", "std::uint8_t"]
# Within each group the lanes are equally wide, so any statement over them fits one kernel.
SAME_WIDTH = [["float"], ["float", "std::int32_t"], ["double", "std::int64_t"], ["float", "dyn::half"]]

PRELUDE = """\
#include <doctest/doctest.h>

#include <cstring>
#include <dyn/dyn.hpp>

namespace {

template <class T>
dyn::tensor<T> sample(const dyn::shape& sizes, std::uint64_t state) {
  std::vector<T> values(static_cast<std::size_t>(dyn::detail::volume(extents_of(sizes))));
  for (T& value : values) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    const float unit = static_cast<float>(state >> 40) / (1 << 24);
    value = static_cast<T>(std::is_unsigned_v<T> ? unit * 20 : unit * 14 - 7);
  }
  return dyn::from(values, sizes);
}

/// Which NaN an op returns is left to the processor and the order of operands.
template <class T>
bool same_bits(const dyn::tensor<T>& a, const dyn::tensor<T>& b) {
  const auto same = [](T x, T y) {
    return std::memcmp(&x, &y, sizeof x) == 0 ||
           (std::isnan(static_cast<double>(x)) && std::isnan(static_cast<double>(y)));
  };
  return a.shape() == b.shape() && std::ranges::equal(a.to_vector(), b.to_vector(), same);
}

template <class R, class A, class B>
using body = dyn::tensor<R> (*)(const dyn::tensor<A>&, const dyn::tensor<B>&, const dyn::tensor<A>&);

template <class R, class A, class B>
void check(body<R, A, B> plain, bool is_one_kernel) {
  const auto compiled = dyn::compile(plain);
  for (const int n : {0, 1, 3, 15, 17, 63, 65, 129, 1025, 3001}) {
    for (const bool broadcasts : {false, true}) {
      CAPTURE(n);
      CAPTURE(broadcasts);
      const auto a = sample<A>({3, n}, 1);
      const auto b = sample<B>(broadcasts ? dyn::shape{n} : a.shape(), 2);
      const auto c = sample<A>({3, broadcasts ? 1 : n}, 3);
      CHECK(same_bits<R>(compiled(a, b, c), plain(a, b, c)));
      if (!is_one_kernel || broadcasts || n != 65) continue;
      const dyn::report found = dyn::explain(plain, a, b, c);
      REQUIRE(found.plans.at(0).size() == 1);
      CHECK(found.plans[0][0].steps == 1);
    }
  }
}
"""


@dataclass(frozen=True)
class Term:
    text: str
    type: str


def cast(term: Term, to: str) -> Term:
    return term if term.type == to else Term(f"dyn::cast<{to}>({term.text})", to)


class Statements:
    """Builds expressions over named tensors."""

    def __init__(self, dice: random.Random, types: list[str], names: list[Term]) -> None:
        self.dice = dice
        self.types = types
        self.names = names

    def pair(self, ops: int) -> tuple[Term, Term, str]:
        """Two operands and their common type, which is left to promotion where its rule is plain."""
        left_ops = self.dice.randint(0, ops)
        left, right = self.term(left_ops), self.term(ops - left_ops)
        if (left.type in FLOATING) != (right.type in FLOATING):
            return left, right, left.type if left.type in FLOATING else right.type
        return left, cast(right, left.type), left.type

    def leaf(self) -> Term:
        """A name under an op with a scalar, so that no two leaves are a common subexpression."""
        name = self.dice.choice(self.names)
        if name.type in FLOATING:
            return Term(f"({name.text} {self.dice.choice('+-*')} {self.dice.uniform(0.1, 3):.3f})", name.type)
        return Term(f"({name.text} {self.dice.choice('+*')} {self.dice.randint(1, 3)})", name.type)

    def term(self, ops: int) -> Term:
        if ops == 0:
            return self.leaf()
        form = self.dice.choices(["binary", "unary", "cast", "where"], [6, 2, 1, 1])[0]
        if form == "cast":
            return cast(self.term(ops - 1), self.dice.choice(self.types))
        if form == "unary":
            inner = self.term(ops - 1)
            real = ["sqrt", "floor", "tanh", "exp"] if inner.type in FLOATING else []
            return Term(f"dyn::{self.dice.choice(['abs', 'neg', 'relu', *real])}({inner.text})", inner.type)
        left, right, common = self.pair(ops - 1)
        if form == "where":
            condition = f"{self.leaf().text} {self.dice.choice(['<', '>=', '!='])} 2"
            return Term(f"dyn::where({condition}, {left.text}, {right.text})", common)
        op = self.dice.choice(["+", "-", "*", "maximum", "minimum", *(["/"] if common in FLOATING else [])])
        text = f"dyn::{op}({left.text}, {right.text})" if op.isalpha() else f"({left.text} {op} {right.text})"
        return Term(text, common)


def case(dice: random.Random, number: int) -> str:
    is_one_kernel = number < ONE_KERNEL_CASES
    types = SAME_WIDTH[number % len(SAME_WIDTH)] if is_one_kernel else dice.sample(FLOATING + INTEGERS, 3)
    first, second = types[0], types[-1]
    writer = Statements(dice, types, [Term("a", first), Term("b", second), Term("c", first)])
    lines = []
    if is_one_kernel:
        result = writer.term(3 + number % 5)
    else:
        for name in ["u", "v"]:
            value = writer.term(2)
            lines.append(f"auto {name} = {value.text};")
            writer.names.append(Term(name, value.type))
        # From here on, the type of `u` describes ops that it no longer holds.
        u, v = writer.names[-2:]
        lines.append(f"u = {cast(writer.term(2), u.type).text};")
        result = Term(f"dyn::where(u > 1, {cast(writer.term(2), v.type).text}, std::move(v))", v.type)
        if "v " in result.text:
            result = Term(result.text.replace("std::move(v)", "v"), v.type)
        result = Term(f"dyn::maximum({cast(result, u.type).text}, std::move(w))", u.type)
        lines += ["auto w = u + u * u;", f"w = {cast(writer.leaf(), u.type).text};"]
    body = "".join(f"    {line}\n" for line in [*lines, f"return {result.text};"])
    parameters = ", ".join(
        f"[[maybe_unused]] const dyn::tensor<{n.type}>& {n.text}" for n in writer.names[:3]
    )
    title = "is one pass over a tile" if is_one_kernel else "mixes types and reassigns variables"
    return (
        f'\nTEST_CASE("generated statement {number} {title}") {{\n'
        f"  const auto plain = []({parameters}) -> dyn::tensor<{result.type}> {{\n{body}  }};\n"
        f"  check(+plain, {str(is_one_kernel).lower()});\n}}\n"
    )


def main() -> None:
    dice = random.Random(SEED)
    cases = [case(dice, number) for number in range(ONE_KERNEL_CASES + MIXED_CASES)]
    Path(sys.argv[1]).write_text(PRELUDE + "".join(cases) + "\n}  // namespace\n")


if __name__ == "__main__":
    main()
