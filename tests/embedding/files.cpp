// Whichever allocation fails in a save or a load, std::bad_alloc reaches the caller and no file is lost.
#include <dyn/io.hpp>

#include "failing.hpp"
#include "support/scratch_folder.hpp"

// The linker sends fsync here, or thousands of saves would each wait for the disk.
extern "C" int __wrap_fsync(int /*file*/) { return 0; }

using namespace expect;

namespace {

using saver = std::function<void(const floats&)>;

/// Saves new values over old ones and loads them. After a failure, the file must hold the one or the other.
/// No allocation is skipped, since a single one after the rename could lose it.
verdict survives_replacing(const saver& save_old, const saver& save, const body& load) {
  const floats old = counting({3, 5}), fresh = dyn::transpose(dyn::sin(counting({5, 3})), 0, 1);
  const body replace = [&] {
    save(fresh);
    return load();
  };
  const auto prepare = [&] {
    save_old(old);
    return subject{replace, [&] { return dyn::tensor_map{{"the file", load()}}; }};
  };
  return survives(prepare, /*in_full=*/true);
}

TEST_CASE("out of memory: saving and loading an npy file") {
  const scratch_folder folder;
  const std::filesystem::path path = folder / "x.npy";
  const auto save = [&](const floats& x) { dyn::save_npy(path, x); };
  CHECK(survives_replacing(save, save, LATER(dyn::load_npy(path))));
  CHECK(folder.file_count() == 1);
}

TEST_CASE("out of memory: saving and loading a safetensors file") {
  const scratch_folder folder;
  const std::filesystem::path path = folder / "x.safetensors";
  const auto save = [&](const floats& x) {
    dyn::save_safetensors(path, {{"x", x}, {"a name too long to be held in place", x}}, {{"epoch", "3"}});
  };
  CHECK(survives_replacing(save, save, LATER(dyn::any_tensor(dyn::load_safetensors(path).at("x")))));
  CHECK(folder.file_count() == 1);
}

TEST_CASE("out of memory: saving and loading a checkpoint that has shards, or had them") {
  for (const auto& shards : {std::pair(2, 2), std::pair(1, 2), std::pair(2, 1)}) {
    INFO(shards.first, " shards, and then ", shards.second);
    const scratch_folder folder;
    const auto save_in = [&](int count) -> saver {
      return [&folder, count](const floats& x) {
        dyn::save_sharded_safetensors(folder.path, {{"x", x}, {"y", x}}, 128 / count);
      };
    };
    const auto load = [&]() -> dyn::any_tensor {
      const dyn::tensor_map all = dyn::load_safetensors(folder.path);
      return all.at("x").as<float>() + all.at("y").as<float>();
    };
    CHECK(survives_replacing(save_in(shards.first), save_in(shards.second), load));
    CHECK(folder.file_count() == (shards.second == 1 ? 1 : 3));
  }
}

TEST_CASE("out of memory: saving and loading a graph") {
  const scratch_folder folder;
  const std::filesystem::path path = folder / "graph";
  const floats x = counting({3, 5}), weight = counting({5});
  const std::function<floats(floats)> looped = [&](const floats& start) -> floats {
    return dyn::for_loop(
        2, [&](const longs& /*turn*/, const floats& y) -> floats { return y * weight; },
        dyn::flip(start, 0) + 1);
  };
  const dyn::graph g = dyn::export_graph(looped, dyn::dynamic_dims(x, {0})).graph();
  CHECK(survives([&] {
    return subject{[&] {
      dyn::save_graph(path, g);
      return dyn::executor(dyn::load_graph(path)).run({x})[0];
    }};
  }));
  CHECK(folder.file_count() == 1);
}

TEST_CASE("out of memory: replaying a failure") {
  static bool is_broken = true;
  dyn::register_backend("broken at first", [](const dyn::graph& g, const dyn::backend_args& args) {
    if (is_broken) throw dyn::error("no registers left");
    return dyn::lookup_backend("eager")(g, args);
  });
  const scratch_folder folder;
  const floats x = counting({3, 5});
  const dyn::options settings{.backend = "broken at first", .record = folder.path.string()};
  CHECK(throws(dyn::compile(body(LATER(x * 2 + 1)), settings), {"no registers left"}));
  is_broken = false;
  CHECK(survives([&] { return subject{[&] { return dyn::replay(folder / "failure-1.safetensors")[0]; }}; }));
}

TEST_CASE("out of memory: refusing a header that is cut off, or that has a key twice") {
  const scratch_folder folder;
  for (const char* text : {R"({"weight_map": {"x": [1, {"y": [2)", R"({"x": [[1]], "x": {"y": [2]}})"}) {
    const std::filesystem::path path = folder.write("index.json", text);
    CHECK(survives([&] {
      return subject{[&]() -> dyn::any_tensor {
        try {
          return dyn::load_safetensors(path).at("x");
        } catch (const dyn::format_error&) {
          return floats{1};
        }
      }};
    }));
  }
}

}  // namespace
