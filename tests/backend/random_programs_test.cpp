// Random programs, called with changing shapes and layouts, agree with eager ops and with a naive reference.
//
// DYN_RANDOM_PROGRAMS sets how many run, and DYN_RANDOM_SEED the first seed. After a crash, run with
// --success: the last program printed is the one to blame.
#include <doctest/doctest.h>

#include <bit>
#include <cstdlib>
#include <dyn/io.hpp>
#include <sstream>

#include "support/program_writer.hpp"
#include "support/scratch_folder.hpp"

namespace random_program {
/// Any view of a buffer, as an argument or a target.
struct strided {
  float* buffer;
  naive::view view;
};
}  // namespace random_program

template <>
struct dyn::tensor_traits<random_program::strided> {
  static constexpr bool is_view = true;
  static float* data(const random_program::strided& x) { return x.buffer + x.view.offset; }
  static dyn::shape shape(const random_program::strided& x) { return x.view.sizes; }
  static dyn::shape strides(const random_program::strided& x) { return x.view.strides; }
};

namespace random_program {
namespace {

constexpr int input_count = 4;  // two of any rank, a matrix and a vector
constexpr int first_result = register_count - 2;

enum class passing { held, moved, arrays, into };

/// Three sizes that the inputs' shapes are made of, so that they often fit each other.
ints some_sizes(dice& d, ints sizes) {
  const bool is_big = d.one_in(20);
  for (std::int64_t& size : sizes) {
    if (size > 40 || size < 2 || d.one_in(2))
      size = d.one_in(8) ? d.below(2) : 2 + d.below(d.one_in(3) ? 36 : 6);
  }
  if (is_big) {
    const ints big[] = {{2, 3, 5001},  {1, 300, 270},   {3, 70, 131},
                        {17, 2, 1100}, {1, 1, 140'001}, {4, 1, 2049}};
    const ints& chosen = big[d.below(std::size(big))];
    for (std::size_t k = 0; const std::int64_t at : d.permutation(3)) sizes[k++] = chosen[at];
  }
  return sizes;
}

/// Dense, or with any of: another order, gaps, reversed dimensions and repeated ones.
naive::view some_layout(dice d, dice& call, const ints& sizes, bool reverses, bool repeats) {
  naive::view view = naive::row_major(sizes);
  view.offset = call.below(3);
  const int how = d.below(4);
  if (how < 2) return view;
  std::int64_t stride = 1;
  for (const std::int64_t dim : d.permutation(sizes.size())) {
    const int twist = how == 3 ? d.below(6) : -1;
    if (twist == 0) stride *= 2;
    if (twist == 1) stride += 1 + call.below(2);
    view.strides[dim] = twist == 2 && repeats ? 0 : twist == 3 && reverses ? -stride : stride;
    if (view.strides[dim] < 0) view.offset += std::max<std::int64_t>(sizes[dim] - 1, 0) * stride;
    if (view.strides[dim] != 0) stride *= std::max<std::int64_t>(sizes[dim], 1);
  }
  return view;
}

void make_room(std::vector<float>& buffer, const naive::view& view, dice& d) {
  std::int64_t last = view.offset;
  for (std::size_t k = 0; k < view.sizes.size(); ++k)
    last += std::max<std::int64_t>(view.sizes[k] - 1, 0) * std::max<std::int64_t>(view.strides[k], 0);
  while (std::ssize(buffer) <= last) buffer.push_back(static_cast<float>(d.below(9) - 4));
}

naive::array read(const std::vector<float>& buffer, const naive::view& view) {
  naive::array result{view.sizes};
  for (const std::int64_t place : view.places()) result.data.push_back(buffer[place]);
  return result;
}

/// Any strides over a buffer of the tensor's own, which no single op gives.
tensor owned(const std::vector<float>& buffer, const naive::view& view) {
  namespace detail = dyn::detail;
  const tensor whole = dyn::from(buffer);
  const detail::layout layout{extents_of(dyn::shape(view.sizes)), extents_of(dyn::shape(view.strides)),
                              view.offset};
  return detail::access::wrap<tensor>(
      detail::make_tensor(dyn::dtype::float32, layout, detail::access::data(whole).buffer));
}

void require(bool holds, const char* what, int which) {
  if (!holds) throw std::runtime_error(std::string(what) + ' ' + std::to_string(which));
}

void compare(const tensor& found, const naive::array& expected, const std::string& what,
             const tensor* eager) {
  if (found.shape() != dyn::shape(expected.sizes)) throw std::runtime_error(what + " has the wrong shape");
  const std::vector<float> values = found.to_vector();
  const std::vector<float> bits = eager != nullptr && !expected.reduced ? eager->to_vector() : values;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (std::abs(values[i] - expected.data[i]) <= expected.error &&
        std::bit_cast<std::uint32_t>(values[i]) == std::bit_cast<std::uint32_t>(bits[i])) {
      continue;
    }
    std::ostringstream text;
    text << what << '[' << i << "] is " << values[i] << ", not " << expected.data[i] << " within "
         << expected.error;
    throw std::runtime_error(text.str());
  }
}

struct body {
  void operator()(const std::vector<step>& steps, tensors& r) const { run(steps, r); }
  std::tuple<tensor, tensor> operator()(const std::vector<step>& steps, tensor a, tensor b, tensor c,
                                        tensor d) const {
    tensors r{std::move(a), std::move(b), std::move(c), std::move(d)};
    run(steps, r);
    return {r[first_result], r[first_result + 1]};
  }
};

/// One call of one program. It throws if anything is wrong.
struct trial {
  std::vector<float> buffers[input_count];
  int homes[input_count] = {0, 1, 2, 3};  // the buffer of each input; the first two may overlap
  naive::view views[input_count];
  std::vector<step> steps;
  arrays inputs, expected;
  tensors eager;

  void prepare(std::uint64_t seed, dice& call, const ints& sizes) {
    dice program{~seed};
    const int rank = 1 + program.below(3);
    if (call.one_in(4)) homes[1] = 0;
    for (int k = 0; k < input_count; ++k) {
      ints shape(sizes.end() - (k < 2 ? rank : 4 - k), sizes.end());
      if (k == 1 && program.one_in(3)) shape[program.below(rank)] = 1;
      if (k == 1 && program.one_in(4)) std::reverse(shape.begin(), shape.end());
      const dice usual{program.next()};
      views[k] = k == 3 ? naive::row_major(shape)
                        : some_layout(call.one_in(4) ? dice{call.next()} : usual, call, shape, k < 2, k < 2);
      make_room(buffers[homes[k]], views[k], call);
      inputs[k] = read(buffers[homes[k]], views[k]);
      eager[k] = owned(buffers[homes[k]], views[k]);
    }
    writer written(seed, call.next(), inputs);
    steps = std::move(written.steps);
    expected = std::move(written.values);
    run(steps, eager);
    for (int k = 0; k < register_count; ++k)
      compare(eager[k], expected[k], "eager r" + std::to_string(k), nullptr);
  }

  void check(const tensor& found, int k) const {
    compare(found, expected[k], "r" + std::to_string(k), &eager[k]);
  }

  void pass_tensors(const dyn::compiled_function<body>& f, bool holds) const {
    tensors r;
    for (int k = 0; k < input_count; ++k) r[k] = owned(buffers[homes[k]], views[k]);
    const tensors held = holds ? r : tensors{};
    f(steps, r);
    for (int k = 0; k < register_count; ++k) check(r[k], k);
    for (int k = 0; holds && k < input_count; ++k) compare(held[k], inputs[k], "a held input", nullptr);
  }

  void pass_arrays(const dyn::compiled_function<body>& f, dice& call, bool into) {
    // Each target lies over an argument: just where that has its elements, or anywhere.
    const int covered[] = {call.below(2), 2 + call.below(2)};
    const int under[] = {homes[covered[0]], homes[covered[1]]};
    naive::view targets[2];
    for (int t = 0; into && t < 2; ++t) {
      const ints& sizes = expected[first_result + t].sizes;
      const naive::view& input = views[covered[t]];
      const bool aligned =
          sizes == input.sizes && std::ranges::count(input.strides, 0) == 0 && !call.one_in(4);
      targets[t] = aligned ? input : some_layout({call.next()}, call, sizes, true, false);
      make_room(buffers[under[t]], targets[t], call);
    }
    std::vector<std::vector<float>> before(std::begin(buffers), std::end(buffers));
    const strided a{buffers[0].data(), views[0]}, b{buffers[homes[1]].data(), views[1]};
    const Eigen::Map<const Eigen::ArrayXXf, 0, Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>> matrix(
        buffers[2].data() + views[2].offset, views[2].sizes[0], views[2].sizes[1],
        {views[2].strides[1], views[2].strides[0]});
    const std::span<const float> vector(buffers[3].data(), views[3].sizes[0]);
    tensor results[2];
    if (into) {
      strided first{buffers[under[0]].data(), targets[0]}, second{buffers[under[1]].data(), targets[1]};
      f.into(std::tie(first, second), steps, a, b, matrix, vector);
      for (int t = 0; t < 2; ++t) {
        results[t] = owned(buffers[under[t]], targets[t]);
        for (const std::int64_t place : targets[t].places())
          before[under[t]][place] = buffers[under[t]][place];
      }
    } else {
      std::tie(results[0], results[1]) = f(steps, a, b, matrix, vector);
    }
    for (int k = 0; k < input_count; ++k) {
      require(buffers[k] == before[k], "the call changed argument", k);
      std::ranges::fill(buffers[k], 99.0F);  // a result must not depend on them any more
    }
    for (int t = 0; t < 2; ++t) check(results[t], first_result + t);
  }

  void pass(const dyn::compiled_function<body>& f, dice& call, passing how) {
    if (how < passing::arrays) return pass_tensors(f, how == passing::held);
    pass_arrays(f, call, how == passing::into);
  }

  std::string describe() const {
    std::ostringstream text;
    for (int k = 0; k < input_count; ++k) {
      text << 'r' << k << ": sizes " << dyn::shape(views[k].sizes) << ", strides "
           << dyn::shape(views[k].strides) << '\n';
    }
    for (const step& s : steps) text << s << '\n';
    return text.str();
  }
};

void try_program(std::uint64_t seed) {
  dice call{seed * 77 + 1};
  const std::optional<bool> dynamic[] = {std::nullopt, true, false};
  const auto f = dyn::compile(
      body{}, {.dynamic = dynamic[seed % 3], .backend = seed % 17 == 0 ? "eager" : "fused", .threads = 2});
  ints sizes(3, 0);
  for (int number = 0; number < 5; ++number) {
    if (number == 0 || !call.one_in(4)) sizes = some_sizes(call, sizes);
    const auto how = static_cast<passing>(seed / 3 % 2 * 2 + call.below(2));
    trial attempt;
    INFO("DYN_RANDOM_SEED=", seed, ", call ", number, ", passing ", how, ":\n", attempt.describe());
    REQUIRE_NOTHROW(attempt.prepare(seed, call, sizes));
    CHECK_NOTHROW(attempt.pass(f, call, how));
  }
}

/// Runs the steps as a graph from a file. Returns false if its guards turn the inputs down.
bool agrees(const dyn::executor& loaded, const std::vector<step>& steps, const trial& given) {
  tensors eager;
  for (int k = 0; k < input_count; ++k) eager[k] = owned(given.buffers[given.homes[k]], given.views[k]);
  std::vector<dyn::any_tensor> found;
  try {
    found = loaded.run({eager.begin(), eager.begin() + input_count});
  } catch (const dyn::guard_error&) {
    return false;
  }
  run(steps, eager);
  arrays values = given.inputs;
  for (const step& s : steps) values[s.to] = expected(s, values);
  for (int k = first_result; k < register_count; ++k)
    compare(found[k - first_result].as<float>(), values[k], "r" + std::to_string(k), &eager[k]);
  return true;
}

/// Returns whether the graph took sizes other than the traced ones.
bool try_saved_program(std::uint64_t seed, const std::filesystem::path& path) {
  dice call{seed * 77 + 1};
  ints sizes{2 + call.below(5), 2 + call.below(5), 2 + call.below(20)};
  trial traced, larger;
  traced.prepare(seed, call, sizes);
  const int growth = 1 + call.below(9);
  for (std::int64_t& size : sizes) size += growth;
  larger.prepare(seed, call, sizes);
  for (step& s : traced.steps) {
    if (s.what == kind::graph_break) s.what = kind::copy;
    if (s.what == kind::rand) s.what = kind::ones;  // a frozen graph would draw other numbers
  }
  INFO("DYN_RANDOM_SEED=", seed, ":\n", traced.describe());
  const auto example = [&](int k) {
    return dyn::dynamic_dims(dyn::zeros(traced.views[k].sizes),
                             call.permutation(traced.views[k].sizes.size()));
  };
  const auto whole = [&](tensor a, tensor b, tensor c, tensor d) {
    return body{}(traced.steps, std::move(a), std::move(b), std::move(c), std::move(d));
  };
  dyn::save_graph(path, dyn::export_graph(whole, example(0), example(1), example(2), example(3)).graph());
  const dyn::executor loaded(dyn::load_graph(path));
  bool took_others = false;
  CHECK_NOTHROW(require(agrees(loaded, traced.steps, traced), "a guard refused the traced sizes of call", 0));
  CHECK_NOTHROW(took_others = agrees(loaded, traced.steps, larger));
  return took_others;
}

std::uint64_t from_environment(const char* name, std::uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoull(text) : otherwise;
}

TEST_CASE("random programs give the results of eager ops and of a naive reference") {
  const std::uint64_t first = from_environment("DYN_RANDOM_SEED", 0);
  const std::uint64_t count = from_environment("DYN_RANDOM_PROGRAMS", 1500);
  for (std::uint64_t seed = first; seed < first + count; ++seed) try_program(seed);
}

TEST_CASE("so do random programs that were exported, saved and loaded, at other sizes too") {
  const expect::scratch_folder folder;
  const std::uint64_t first = from_environment("DYN_RANDOM_SEED", 0);
  const std::uint64_t count = from_environment("DYN_RANDOM_PROGRAMS", 600);
  std::uint64_t took_others = 0;
  for (std::uint64_t seed = first; seed < first + count; ++seed)
    took_others += try_saved_program(seed, folder / "program") ? 1 : 0;
  CHECK(took_others >= count / 4);  // many steps have the traced sizes written into them
}

}  // namespace
}  // namespace random_program
