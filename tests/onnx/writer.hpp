// Writes small ONNX models for the tests. The field numbers are those of onnx.proto.
#pragma once

#include <dyn/onnx.hpp>
#include <protozero/pbf_writer.hpp>

#include "support/expect.hpp"
#include "support/scratch_folder.hpp"

namespace onnx_writer {

using expect::strings;
using sizes = std::vector<std::int64_t>;

/// Each function gives an encoded field. Fields are joined with `+`.
inline std::string field(std::uint32_t number, const std::string& bytes) {
  std::string out;
  protozero::pbf_writer(out).add_bytes(number, bytes);
  return out;
}
inline std::string field(std::uint32_t number, std::int64_t value) {
  std::string out;
  protozero::pbf_writer(out).add_int64(number, value);
  return out;
}
template <class T>
std::string fields(std::uint32_t number, const std::vector<T>& all) {
  std::string out;
  for (const T& each : all) out += field(number, each);
  return out;
}

enum type : std::int8_t { float32 = 1, uint8 = 2, int8 = 3, int64 = 7, text = 8, bool8 = 9, float64 = 11 };

/// The start of a tensor, which its elements or their location must follow.
inline std::string tensor_header(const std::string& name, type of, const sizes& shape) {
  return fields(1, shape) + field(2, of) + field(8, name);
}

// The fields of a graph.

template <class T = float>
std::string stored(const std::string& name, const sizes& shape, const std::vector<T>& elements) {
  const type of = std::same_as<T, float>    ? float32
                  : std::same_as<T, double> ? float64
                  : sizeof(T) == 8          ? int64
                  : std::is_signed_v<T>     ? int8
                                            : uint8;
  const std::string raw(reinterpret_cast<const char*>(elements.data()), elements.size() * sizeof(T));
  return field(5, tensor_header(name, of, shape) + field(9, raw));
}
inline std::string number(const std::string& name, float value) { return stored<float>(name, {}, {value}); }
inline std::string list(const std::string& name, const sizes& all) {
  return stored(name, {std::ssize(all)}, all);
}

inline std::string external(const std::string& name, const sizes& shape, const std::string& location,
                            const std::string& offset = "0") {
  return field(5, tensor_header(name, float32, shape) + field(13, field(1, "location") + field(2, location)) +
                      field(13, field(1, "offset") + field(2, offset)) + field(14, 1));
}

/// A size of -1 is the named size "n".
inline std::string input(const std::string& name, const sizes& shape, type of = float32) {
  std::string dims;
  for (const std::int64_t size : shape) dims += field(1, size < 0 ? field(2, "n") : field(1, size));
  return field(11, field(1, name) + field(2, field(1, field(1, of) + field(2, dims))));
}
inline std::string output(const std::string& name) { return field(12, field(1, name)); }

/// `more` is its attributes. In a function, nodes are the field 7.
inline std::string node(const std::string& op, const strings& inputs, const strings& outputs,
                        const std::string& more = {}, std::uint32_t as_field = 1) {
  return field(as_field, fields(1, inputs) + fields(2, outputs) + field(4, op) + more);
}

// The fields of a node.

inline std::string attribute(const std::string& name, std::int64_t value) {
  return field(5, field(1, name) + field(3, value) + field(20, 2));
}
inline std::string list_attribute(const std::string& name, const sizes& all) {
  return field(5, field(1, name) + fields(8, all) + field(20, 7));
}
inline std::string subgraph(const std::string& name, const std::string& graph) {
  return field(5, field(1, name) + field(6, graph) + field(20, 5));
}
inline std::string domain(const std::string& name) { return field(7, name); }

inline std::string model_of(const std::string& graph, std::int64_t opset = 17) {
  return field(1, 8) + field(7, graph) + field(8, field(2, opset)) +
         field(8, field(1, "local") + field(2, 1));
}

inline dyn::onnx_model load_bytes(const std::string& model, const dyn::options& settings = {}) {
  return dyn::load_onnx(expect::scratch_folder().write("model.onnx", model), settings);
}
inline dyn::onnx_model load(const std::string& graph, const dyn::options& settings = {}) {
  return load_bytes(model_of(graph), settings);
}

inline expect::verdict is_refused(const std::string& model, expect::words wanted) {
  return expect::throws<dyn::format_error>([&] { load_bytes(model); }, wanted);
}

/// `relu(x @ w + b)` on any number of rows, reshaped to one row by way of its sizes.
inline std::string layer() {
  return input("x", {-1, 2}) + stored<float>("w", {2, 2}, {1, 2, 3, 4}) + stored<float>("b", {2}, {-5, 1}) +
         list("first", {0}) + list("two", {2}) + list("one", {1}) + node("MatMul", {"x", "w"}, {"product"}) +
         node("Add", {"product", "b"}, {"sum"}) + node("Relu", {"sum"}, {"rows"}) +
         node("Shape", {"rows"}, {"sizes"}) + node("Gather", {"sizes", "first"}, {"count"}) +
         node("Mul", {"count", "two"}, {"all"}) +
         node("Concat", {"one", "all"}, {"shape"}, attribute("axis", 0)) +
         node("Reshape", {"rows", "shape"}, {"y"}) + output("y");
}

/// An attention over two keys. If it `guards`, weights that are NaN become 0, as in what PyTorch exports.
inline std::string guarded_attention(bool guards) {
  return input("q", {-1, 1}) + input("bias", {2}) + input("v", {2, 2}) + stored<float>("k", {1, 2}, {2, 4}) +
         number("zero", 0) + node("MatMul", {"q", "k"}, {"scores"}) +
         node("Add", {"scores", "bias"}, {"shifted"}) + node("Softmax", {"shifted"}, {"weights"}) +
         node("IsNaN", {"weights"}, {"lost"}) + node("Where", {"lost", "zero", "weights"}, {"safe"}) +
         node("MatMul", {guards ? "safe" : "weights", "v"}, {"y"}) + output("y");
}

}  // namespace onnx_writer
