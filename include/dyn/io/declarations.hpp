// Declares the functions that save, load and replay graphs.
#pragma once

#include <dyn/compile/pointwise_function.hpp>
#include <dyn/io/catalogue.hpp>
#include <dyn/io/config.hpp>
#include <dyn/trace/function_state.hpp>
#include <dyn/transforms/reverse/gradients.hpp>
#include <filesystem>
#include <string>

namespace dyn {

namespace detail::io {

template <class Later>
op_catalogue built_in_ops();
#ifdef DYN_SEPARATE_IO
extern template op_catalogue built_in_ops<void>();
#endif

/// Sets a pass by name. It is passed as a pointer, so that only a program that calls `replay` compiles the
/// passes.
using pass_setter = void (*)(pass_list&, const std::string& name, const pass_value&);

graph load_graph_with(const std::filesystem::path& path, op_catalogue built_in);
std::vector<any_tensor> replay_with(const std::filesystem::path& path, op_catalogue built_in,
                                    pass_setter set_pass);
void write_failure(const std::string& folder, const tape& recorded, const failed_op* last,
                   const options& settings) noexcept;

template <class F, class T, std::size_t... K>
constexpr op_overload custom_overload(std::index_sequence<K...> /*operands*/) {
  if constexpr (requires { F::forward((static_cast<void>(K), simd::packet<T>())...); })
    return pointwise_with<families::custom<F, sizeof...(K)>, T, sizeof...(K)>::overload();
  else
    return {};
}

template <class F, class... T>
inline constexpr overload_set custom_overloads = {custom_overload<F, T>(std::make_index_sequence<1>{})...,
                                                  custom_overload<F, T>(std::make_index_sequence<2>{})...,
                                                  custom_overload<F, T>(std::make_index_sequence<3>{})...};

}  // namespace detail::io

/// Writes a frozen graph and its constants to one file. If it throws, the file that was there is still whole.
void save_graph(const std::filesystem::path& path, const graph& g);

/// The graph that `save_graph` wrote, for an `executor`. Throws `format_error` if the file is not such a
/// graph, or names a custom op that is not registered. A program that calls it compiles every op.
template <class Later = void>
graph load_graph(const std::filesystem::path& path) {
  return detail::io::load_graph_with(path, detail::io::built_in_ops<Later>());
}

/// Compiles and runs a graph that `options::record` or DYN_RECORD wrote, with the inputs and options that it
/// failed with. It throws what that run threw, or gives the outputs if the fault is gone.
template <class Later = void>
std::vector<any_tensor> replay(const std::filesystem::path& path) {
  return detail::io::replay_with(path, detail::io::built_in_ops<Later>(),
                                 [](pass_list& passes, const std::string& name, const pass_value& value) {
                                   passes.set<Later>(name, value);
                                 });
}

/// Lets `load_graph` and `replay` find a `pointwise_function` by its name.
template <class F>
  requires std::derived_from<F, pointwise_function<F>>
void register_op() {
  const detail::overload_set& own = detail::io::custom_overloads<F, float, double>;
  detail::io::add_to_catalogue({F::name, {own.items, own.count}});
}

}  // namespace dyn
