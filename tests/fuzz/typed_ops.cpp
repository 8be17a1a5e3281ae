// The ops that run by their public functions: those whose work is in the function, and statements, whose
// kernels come from their C++ types.
#include <map>

#include "tensor_machine.hpp"

namespace fuzz {
namespace {

using dyn::bfloat16, dyn::half, dyn::tensor;
using std::int32_t, std::int64_t, std::uint8_t;
using result = std::optional<any_tensor>;

/// A step's operands and arguments, at the element type `T`.
template <class T>
struct typed {
  using type = T;
  const step& s;
  tensors& in;

  /// The first operand, which nothing else holds if the step moves or updates it.
  tensor<T> x() const { return take<T>(in[0]); }
  template <class U = T>
  tensor<U> operand(std::size_t k) const {
    return in.at(k).template as<U>();
  }
  dyn::detail::widened<T> number(std::size_t k) const {
    return static_cast<dyn::detail::widened<T>>(s.in.at(k).number);
  }
  integer operator[](std::size_t k) const { return s.args.at(k); }
};

template <class T>
any_tensor erased(tensor<T> x) {
  return dyn::detail::access::wrap<any_tensor>(std::move(dyn::detail::access::whole(x)));
}

/// Instantiates `F` for each of `T...`. A step runs the one for its first operand's type, or for its result's
/// type if it has no operand.
template <class... T, class F>
constexpr typed_op at(F /*f*/) {
  return [](const step& s, tensors& in) {
    const dyn::dtype wanted = dtype_of(s.in.empty() ? s.to.holds : s.in[0].holds);
    result made;
    const auto attempt = [&]<class U>(U /*type*/) {
      if (wanted != dyn::dtype_of<U>) return;
      auto value = F{}(typed<U>{s, in});
      made = erased<typename decltype(value)::value_type>(std::move(value));
    };
    (attempt(T{}), ...);
    return made;
  };
}

template <class F>
constexpr typed_op at_all(F f) {
  return at<bool, uint8_t, int32_t, int64_t, half, bfloat16, float, double>(f);
}
/// One type of each size and kind, for ops that only move elements.
template <class F>
constexpr typed_op at_some(F f) {
  return at<uint8_t, int64_t, half, float>(f);
}

/// A start, a count and a step for each dimension. The step 0 drops it.
std::vector<dyn::index_item> index_items(const ints& args) {
  std::vector<dyn::index_item> items;
  for (std::size_t k = 0; k < args.size(); k += 3) {
    const integer start = args[k], stride = args[k + 2], stop = start + args[k + 1] * stride;
    if (stride == 0)
      items.emplace_back(start);
    else
      items.emplace_back(stop < 0 ? dyn::slice(start, dyn::end, stride) : dyn::slice(start, stop, stride));
  }
  return items;
}

template <class T>
dyn::optional_tensor<T> bias_of(const typed<T>& c) {
  return c.in.size() > 2 ? dyn::optional_tensor<T>(c.operand(2)) : std::nullopt;
}

// clang-format off
const std::map<std::string_view, typed_op>& typed_ops() {
  static const std::map<std::string_view, typed_op> all{
    {"add typed", at_all([](auto c) { return c.x() + c.operand(1); })},
    {"lt typed", at_all([](auto c) { return c.x() < c.operand(1); })},
    {"add_assign", at_all([](auto c) { auto x = c.x(); return std::move(x += c.operand(1)); })},
    {"mul_assign", at<int32_t, float>([](auto c) { auto x = c.x(); return std::move(x *= c.number(1)); })},
    {"descend", at<float, double>([](auto c) { auto x = c.x(); return std::move(x -= c.number(2) * c.operand(1)); })},
    {"statement affine", at<uint8_t, bfloat16, float, double>([](auto c) {
       return c.x() * c.number(2) + c.operand(1); })},
    {"statement distance", at<int32_t, half, float>([](auto c) {
       return abs(c.x() - c.operand(1)) * 2 - (c.operand(1) + c.number(2)); })},
    {"statement choice", at<int64_t, float>([](auto c) {
       const auto a = c.x(), b = c.operand(1);
       return dyn::where(a > b, a, -b); })},
    {"statement via_double", at<float>([](auto c) {
       return dyn::cast<float>(dyn::cast<double>(c.x()) + 1) * c.operand(1); })},
    {"statement masked", at<float>([](auto c) { return c.x() * (c.operand(1) >= c.number(2)); })},
    {"statement sized", at<int64_t, float>([](auto c) { return c.operand(0) + dyn::size_of(c.operand(0), -1); })},
    {"statement row_dots", at<float>([](auto c) { return dyn::sum(c.x() * c.operand(1), -1); })},
    {"statement dot", at<uint8_t, int32_t, half, bfloat16>([](auto c) { return dyn::dot(c.x(), c.operand(1)); })},
    {"statement einsum_rows", at<half>([](auto c) { return dyn::einsum("...i,...i->...", c.x(), c.operand(1)); })},
    {"sum", at<bool, int32_t, half>([](auto c) { return dyn::sum(c.x(), dyn::detail::as_dims(c[0]), c[1] != 0); })},

    {"reshape", at_all([](auto c) { return dyn::reshape(c.x(), c.s.args); })},
    {"expand", at_all([](auto c) { return dyn::expand(c.x(), c.s.args); })},
    {"index", at_all([](auto c) { return c.x().index(index_items(c.s.args)); })},
    {"set", at_all([](auto c) { auto x = c.x(); return std::move(x.set(index_items(c.s.args), c.operand(1))); })},
    {"set scalar", at_some([](auto c) { auto x = c.x(); return std::move(x.set(index_items(c.s.args), c.number(1))); })},
    {"squeeze", at_some([](auto c) { return dyn::squeeze(c.x()); })},
    {"unflatten", at_some([](auto c) { return dyn::unflatten(c.x(), c[0], {c[1], -1}); })},
    {"movedim", at_some([](auto c) { return dyn::movedim(c.x(), c[0], c[1]); })},
    {"narrow", at_some([](auto c) { return dyn::narrow(c.x(), c[0], c[1], c[2]); })},
    {"select", at_some([](auto c) { return dyn::select(c.x(), c[0], c[1]); })},
    {"split", at_some([](auto c) { return dyn::split(c.x(), {c[1], c[2], c[3]}, c[0]).at(1); })},
    {"chunk", at_some([](auto c) { return dyn::chunk(c.x(), c[1], c[0]).back(); })},
    {"unbind", at_some([](auto c) { return dyn::unbind(c.x(), c[0]).at(c[1]); })},

    {"nonzero", at<bool, float>([](auto c) { return dyn::nonzero(c.x()); })},
    {"masked_select", at<int64_t, float>([](auto c) { return dyn::masked_select(c.x(), c.template operand<bool>(1)); })},
    {"unique", at<int32_t>([](auto c) { return dyn::unique(c.x()); })},

    // Autocast is in these functions.
    {"matmul", at<bfloat16, float>([](auto c) { return dyn::matmul(c.x(), c.operand(1)); })},
    {"linear", at<float>([](auto c) { return dyn::linear(c.x(), c.operand(1), bias_of(c)); })},
    {"conv2d", at<float>([](auto c) {
       return dyn::conv2d(c.x(), c.operand(1), bias_of(c), {c[0], c[1]}, {c[2], c[3]}, {c[4], c[5]}, c[6]); })},

    {"rand", at<half, float, double>([]<class T>(typed<T> c) { return dyn::rand<T>(c.s.args); })},
    {"randn", at<float, double>([]<class T>(typed<T> c) { return dyn::randn<T>(c.s.args); })},
    {"randint", at<uint8_t, int64_t, float>([]<class T>(typed<T> c) { return dyn::randint<T>(c[0], c[1], {c[2], c[3]}); })},
    {"randperm", at<int64_t>([](auto c) { return dyn::randperm(c[0]); })},
    {"bernoulli", at<float>([](auto c) { return dyn::bernoulli(c.x()); })},
    {"dropout", at<bfloat16, float, double>([](auto c) { return dyn::dropout(c.x(), c.number(1)); })},
    {"multinomial", at<float>([](auto c) { return dyn::multinomial(c.x(), c[0], c[1] != 0); })},
  };
  return all;
}
// clang-format on

}  // namespace

typed_op typed_op_of(const row& op) {
  const auto found = typed_ops().find(op.name);
  return found != typed_ops().end() ? found->second : nullptr;
}

}  // namespace fuzz
