// Makes a frozen graph node by node, with no function to trace and no example inputs.
#pragma once

#include <dyn/frozen/custom_op.hpp>
#include <dyn/frozen/results.hpp>
#include <dyn/transforms/reverse/gradients.hpp>

namespace dyn {

/// Throws unless each operand of a graph comes before its user, and each type and shape follows from its op's
/// rule.
inline void verify(const graph& g) { detail::verify_graph(g); }

/// A value in a graph that is being built.
template <element T>
class graph_value {
 public:
  /// Its sizes may be symbolic.
  dyn::shape shape() const { return value_.shape(); }

 private:
  friend class graph_builder;
  explicit graph_value(tensor<T> value) : value_(std::move(value)) {}
  tensor<T> value_;
};

/// Builds a frozen graph from its inputs onwards:
///
///     dyn::graph_builder b("scale");
///     const auto x = b.input<float>({4, 3}, /*dynamic=*/{0});
///     b.output(b.add<dyn::op::mul>(x, 2));
///     const dyn::graph g = b.build();
class graph_builder {
 public:
  template <class Later = void>
  explicit graph_builder(std::string name = "built")
      : frozen_(detail::make_owned<detail::freezer>(std::move(name), false, std::source_location())) {}

  /// The next input. For a dynamic dimension the size is only typical, but where an op treats the sizes 0 and
  /// 1 apart it decides which case the graph is for.
  template <element T>
  graph_value<T> input(const shape& sizes, const dims& dynamic = {}) {
    const detail::freezer::scope recording(open());
    detail::extents all;
    const detail::dim_set varying = detail::to_set("graph_builder::input", dynamic, sizes.size());
    for (const std::int64_t size : sizes)
      all.push_back(detail::has(varying, all.size()) ? frozen_->dynamic_size(all.size(), size) : size);
    return graph_value<T>(frozen_->add_input(dtype_of<T>, all, false).template as<T>());
  }

  /// Adds an op, with the arguments of its function. A tensor or a number becomes a constant, and axes or
  /// sizes are written `dyn::dims{0, 1}` or `dyn::shape{2, 3}`. Several results come back as a tuple or a
  /// vector.
  template <class Op, class... Args>
  auto add(const Args&... args) {
    const detail::freezer::scope recording(open());
    return wrapped(detail::function_of<Op>::call(Op{}, unwrapped(args)...));
  }
  /// Adds a custom op, whose result holds `T`.
  template <element T, class... Args>
  graph_value<T> add(const custom_op& op, const Args&... args) {
    const detail::freezer::scope recording(open());
    return graph_value<T>(op.call({unwrapped(args)...}).template as<T>());
  }

  /// Makes a value the next output.
  template <element T>
  void output(const graph_value<T>& value) {
    outputs_.emplace_back(unwrapped(value));
  }

  /// The graph, verified. After this the builder takes nothing more.
  graph build() {
    if (open(); outputs_.empty())
      detail::fail<error>({"graph_builder: the graph has no output; call output(value) first"});
    const graph built = frozen_->finish(std::move(outputs_), true);
    frozen_ = nullptr;
    dyn::verify(built);
    return built;
  }

 private:
  detail::freezer& open() const {
    if (!frozen_) detail::fail<error>({"graph_builder: its graph is built already; make a new builder"});
    return *frozen_;
  }

  template <class X>
  const X& unwrapped(const X& x) const {
    return x;  // NOLINT(bugprone-return-const-ref-from-parameter): it is used within the caller's statement
  }
  template <class T>
  const tensor<T>& unwrapped(const graph_value<T>& x) const {
    if (!open().records(detail::access::data(x.value_)))
      detail::fail<error>(
          {"graph_builder: this value belongs to another builder; add it to this one as an input"});
    return x.value_;
  }
  template <class T>
  std::vector<tensor<T>> unwrapped(const std::vector<graph_value<T>>& parts) const {
    std::vector<tensor<T>> all;
    for (const graph_value<T>& part : parts) all.push_back(unwrapped(part));
    return all;
  }

  template <class R>
  static auto wrapped(const R& result) {
    if constexpr (detail::tensor_like<R>) {
      return graph_value<detail::element_of<R>>(result);
    } else if constexpr (detail::is_vector<R>) {
      std::vector<decltype(wrapped(result[0]))> all;
      for (const auto& part : result) all.push_back(wrapped(part));
      return all;
    } else if constexpr (requires { result.Vh; }) {
      return std::tuple{wrapped(result.U), wrapped(result.S), wrapped(result.Vh)};
    } else {
      const auto& [first, second] = result;
      return std::tuple{wrapped(first), wrapped(second)};
    }
  }

  detail::owned<detail::freezer> frozen_;
  std::vector<any_tensor> outputs_;
};

}  // namespace dyn
