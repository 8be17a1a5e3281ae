// What the op table cannot show of the shape ops and einsum: errors, nodes, kernels and symbolic sizes.
#include <random>

#include "support/expect.hpp"

using namespace expect;
using dyn::index_error;
using dyn::shape_error;

TEST_CASE("the shape ops refuse what does not fit") {
  const floats x = counting({2, 3});
  const floats scalar = counting({});
  CHECK(refuses<index_error>(LATER(flatten(x, 1, 0)), {"flatten", "start_dim 1", "end_dim 0"}));
  CHECK(refuses<shape_error>(LATER(unflatten(x, 1, {2, 2})), {"unflatten", "[2, 2]", "multiply to 3"}));
  CHECK(refuses<shape_error>(LATER(movedim(x, {0, 1}, 0)), {"movedim", "2 sources", "1 destinations"}));
  CHECK(refuses<index_error>(LATER(narrow(x, 1, 2, 2)), {"narrow", "2 elements from 2", "[2, 3]"}));
  CHECK(refuses<index_error>(LATER(narrow(x, 1, -4, 1)), {"narrow", "from -4"}));
  CHECK(refuses<index_error>(LATER(select(x, 0, 2)), {"select", "index 2", "[2, 3]"}));
  CHECK(refuses<shape_error>(LATER(split(x, 0)[0]), {"split", "size 0"}));
  CHECK(refuses<shape_error>(LATER(split(x, {1, 1}, 1)[0]), {"split", "add up to 2", "add up to 3"}));
  CHECK(refuses<shape_error>(LATER(split(x, std::vector{4, -1}, 1)[0]), {"split", "-1 is negative"}));
  CHECK(refuses<shape_error>(LATER(chunk(x, 0)[0]), {"chunk", "0 chunks"}));
  CHECK(refuses<index_error>(LATER(unbind(scalar)[0]), {"unbind", "rank 0"}));
  CHECK(refuses<shape_error>(LATER(dyn::stack({x, x[0]})), {"stack", "[2, 3] and [3]"}));
  CHECK(refuses<shape_error>(LATER(dyn::stack(std::vector<floats>())), {"stack", "no tensors"}));
  CHECK(refuses<shape_error>(LATER(tile(x[dyn::slice(0, 0)], {-1, 1})), {"tile", "-1 is negative"}));
  CHECK(refuses<shape_error>(LATER(repeat_interleave(x, -2)), {"repeat_interleave", "-2 is negative"}));
  CHECK(refuses<shape_error>(LATER(roll(x, {1, 1}, 0)), {"roll", "2 shifts", "1 axes"}));
  CHECK(refuses<index_error>(LATER(diagonal(x, 0, 1, -1)), {"diagonal", "1 and -1"}));
  CHECK(refuses<shape_error>(LATER(diagonal_scatter(x, x[0])), {"diagonal_scatter", "[2], not [3]"}));
  CHECK(refuses<shape_error>(LATER(tril(x[0])), {"tril", "[3]"}));
  CHECK(refuses<shape_error>(LATER(dyn::eye(2, -1)), {"eye", "negative"}));
  CHECK(refuses<shape_error>(LATER(dyn::linspace(0, 1, -1)), {"linspace", "negative"}));
  CHECK(refuses(LATER(dyn::arange<std::uint8_t>(size_of(x, 1) * 100)), {"arange", "299", "uint8"}));

  CHECK(refuses<shape_error>(LATER(pad(x, {1, 1, 1})), {"pad", "3 amounts"}));
  CHECK(refuses<shape_error>(LATER(pad(x, std::vector<int>(40))), {"pad", "40 amounts"}));
  CHECK(refuses<shape_error>(LATER(pad(x, {-4, 2})), {"pad", "(-4, 2)", "removes"}));
  CHECK(refuses<shape_error>(LATER(pad(x, {3, 0}, "reflect")), {"pad", "(3, 0)", "less than the size"}));
  CHECK(refuses<shape_error>(LATER(pad(x, {0, 4}, "circular")), {"pad", "only once"}));
  CHECK(refuses<shape_error>(LATER(pad(counting({0}), {1, 0}, "replicate")), {"pad", "no element"}));
  CHECK(refuses(LATER(pad(x, {1, 1}, "edge")), {"pad", "\"edge\"", "replicate"}));
  CHECK(refuses(LATER(pad(x, {1, 1}, "reflect", 2)), {"pad", "takes no value"}));
}

TEST_CASE("a plan for symbolic amounts is right at their extremes") {
  const floats x{1, 2, 3};
  const auto padded = dyn::compile([&](int before, int after) { return pad(x, {before, after}, "reflect"); },
                                   {.dynamic = true});
  CHECK(holds(padded(2, 2), {3, 2, 1, 2, 3, 2, 1}));
  CHECK(holds(padded(2, 0), {3, 2, 1, 2, 3}));
  CHECK(holds(padded(2, -4), numbers{3}));
  CHECK(throws<shape_error>([&] { padded(3, 2); }, {"less than the size"}));
  const auto rolled = dyn::compile([&](int shift) { return roll(x, shift) * 2; }, {.dynamic = true});
  CHECK(holds(rolled(2), {4, 6, 2}));
  CHECK(holds(rolled(-3), {2, 4, 6}));
  CHECK(holds(rolled(-2), {6, 2, 4}));
  CHECK(rolled.stats().compiles == 1);
  const auto lower = dyn::compile([](int diagonal) { return tril(dyn::ones({2, 2}), diagonal); });
  CHECK(holds(lower(0), {2, 2}, {1, 0, 1, 1}));
  CHECK(holds(lower(-1), {2, 2}, {0, 0, 1, 0}));
  CHECK(holds(lower(7), {2, 2}, {1, 1, 1, 1}));
  CHECK(lower.stats().compiles == 1);
}

TEST_CASE("each op is one node, and those made from positions fuse") {
  const floats x = counting({4, 4});
  const dyn::report report =
      dyn::explain([&]() -> floats { return triu(x) + dyn::eye(4) * dyn::linspace(0, 1, 4); });
  CHECK(report.graphs.at(0).nodes().size() == 5);
  CHECK(report.kernels == 1);
  const dyn::report parts = dyn::explain([&] { return einsum("ijk->k", dyn::stack(chunk(x, 2))); });
  CHECK(parts.graphs.at(0).ops() == strings{"chunk", "chunk", "stack", "einsum"});
}

TEST_CASE("one_hot checks its classes, and breaks the graph only to count them") {
  const longs classes{1, 3};
  CHECK(refuses<index_error>(LATER(one_hot(classes, 3)), {"one_hot", "class 3", "3 classes"}));
  CHECK(refuses<index_error>(LATER(one_hot(-classes, 4)), {"one_hot", "class -1"}));
  CHECK(refuses<index_error>(LATER(one_hot(-classes)), {"one_hot", "class -1"}));
  CHECK(refuses<shape_error>(LATER(one_hot(longs())), {"one_hot", "num_classes"}));
  CHECK(mentions(dyn::explain([&] { return one_hot(-(-classes)); }).breaks.at(0).reason,
                 {"one_hot", "num_classes"}));
}

TEST_CASE("the gradients of a tensor's parts are put together in one pass") {
  const auto whole_size_ops = [](const std::function<floats(const floats&)>& loss, const numbers& wanted) {
    const floats x = counting({4, 2});
    CHECK(gives(LATER(dyn::grad(loss)(x)), {4, 2}, wanted));
    const dyn::report report = dyn::explain(body(LATER(dyn::grad(loss)(x))));
    strings ops;
    for (const dyn::graph::node& node : report.graphs.at(0).nodes()) {
      if (node.shape == x.shape()) ops.emplace_back(node.op);
    }
    return ops;
  };
  const auto gates = [](const floats& x) -> floats {
    const std::vector<floats> g = unbind(x);
    return sum(g[3] * g[0]) + sum(g[1] * g[2]);
  };
  CHECK(whole_size_ops(gates, {6, 7, 4, 5, 2, 3, 0, 1}) == strings{"cat"});
  const auto scattered = [](const floats& x) -> floats { return sum(x[3] * x[0]) + sum(x[3]); };
  CHECK(whole_size_ops(scattered, {6, 7, 0, 0, 0, 0, 1, 2}) == strings{"zeros", "set", "set", "set"});
}

TEST_CASE("a malformed equation is refused at its fault") {
  const floats a = counting({2, 3});
  const std::pair<const char*, const char*> rows[] = {
      {"ij,j1", "position 4 of \"ij,j1\": expected a letter"},
      {"ij,jk-ik", "position 5"},
      {"i..j,jk", "position 1"},
      {"...i...,jk", "position 4 of \"...i...,jk\": a term can have only one ellipsis"},
      {"ij->i", "subscripts for 1 of the 2 operands"},
      {"ij,jk,kl", "more than the 2 operands"},
      {"ij,k", "position 3 of \"ij,k\": operand 1 has the rank 2, but there are 1"},
      {"ij,ij->iz", "position 8 of \"ij,ij->iz\": the result's subscript z is in no operand"},
      {"ij,ij->ii", "subscript i is repeated"},
      {"ij,ij->i->j", "only one result"},
      {"abcdefghi,ij", "at most 8"},
      {"ij,jk", "subscript j has the size 2 in the shape [2, 3] of operand 1, but 3"},
      {"ii,jk", "a diagonal needs equal sizes"}};
  for (const auto& row : rows) CHECK(refuses(LATER(einsum(row.first, a, a)), {"einsum", row.second}));
  CHECK(holds(einsum(std::string(30, ','), std::vector<floats>(31, a[0][2])), {}, {0x1p31}));
  CHECK(refuses(LATER(einsum("", std::vector<floats>(32))), {"einsum", "1 to 31 operands, not 32"}));
  CHECK(refuses<shape_error>(LATER(outer(a, a[0])), {"outer", "[2, 3]"}));
}

TEST_CASE("any text is either refused or labels every dimension") {
  using dyn::detail::subscripts;
  const std::string_view pieces[] = {"a", "b", "Z", "cdefg", ",", ",", "...", "->", " ", ".", "\xff"};
  std::minstd_rand random(1);  // NOLINT(cert-msc51-cpp)
  int accepted = 0;
  int wrong = 0;
  for (int round = 0; round < 20000; ++round) {
    std::string text;
    for (auto n = random() % 7; n > 0; --n) text += pieces[random() % std::size(pieces)];
    const std::size_t ranks[] = {random() % 9, random() % 3};
    subscripts operands[] = {{ranks[0], 0}, {ranks[1], 0}};
    try {
      for (const char label : dyn::detail::parse_equation(text, {operands, 1 + random() % 2}))
        wrong += has_label(operands[0], label) || has_label(operands[1], label) ? 0 : 1;
      wrong += operands[0].size() == ranks[0] && !has_label(operands[0], 0) ? 0 : 1;
      ++accepted;
    } catch (const dyn::error& error) {
      wrong += mentions(error.what(), {"einsum: at position"}) ? 0 : 1;
    }
  }
  CHECK(wrong == 0);
  CHECK(accepted > 100);
}

TEST_CASE("einsum never builds a product that it can avoid") {
  // Taken from the left, either would need an array of 2^40 elements.
  const floats column = expand(floats{1}, {1 << 20});
  CHECK(gives(LATER(einsum("i,j,j,i", column, column, column, column)), {}, {0x1p40}));
  const floats tall = unsqueeze(column, 1);
  CHECK(gives(LATER(einsum("ij,kj,k->i", tall, tall, column)[0]), {}, {0x1p20}));
  // Every pair takes as many multiplications, but the first two would leave all three subscripts.
  const floats a = dyn::ones({300, 500}), b = dyn::ones({300, 8}), c = dyn::ones({500, 8});
  const auto report = dyn::explain([&] { return einsum("ij,ik,jk->ik", a, b, c); });
  for (const dyn::kernel_info& kernel : report.plans.at(0)) CHECK(kernel.sizes.size() <= 2);
}
