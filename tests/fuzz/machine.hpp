// Runs steps on the library's tensors. This interface names no type of the library, so its users need not
// include dyn.
#pragma once

#include <memory>
#include <stdexcept>

#include "program.hpp"

namespace fuzz {

/// What a `raise` step throws.
struct raised : std::runtime_error {
  raised() : std::runtime_error("the body threw") {}
};

/// Sees each step of a plain run.
class observer {
 public:
  /// It must call `run` once.
  virtual void around(const step& s, const std::function<void()>& run) = 0;
  virtual void copied(int to, int from) = 0;
  virtual void branched_on(int id) = 0;

 protected:
  ~observer() = default;
};

/// All that a run leaves.
struct outcome {
  struct value {
    std::string name;
    type holds;
    std::optional<array> elements;  // none if it was dropped, or is lost
    bool tracked;                   // for a gradient: whether there is one
    int releases;                   // how often it was dropped or moved from
  };
  std::vector<value> values;  // the variables, and then the gradients of the leaves
  std::string error;
  int bodies_run = 0;  // of control flow and `grad`
};

class machine {
 public:
  /// With an observer, control flow is plain C++.
  static std::unique_ptr<machine> make(observer* watching = nullptr);
  virtual ~machine() = default;

  virtual void load(const program& p, const input& in) = 0;
  virtual void run(const step& s) = 0;
  /// Loads the inputs, and runs the whole call and what follows it, uncompiled.
  virtual outcome run_plainly(const program& p, action around, std::uint64_t seed) = 0;
  virtual void copy(int to, int from) = 0;
  virtual void add_noise(int id, const array& noise) = 0;

  virtual ints sizes(int id) const = 0;
  virtual array read(int id) const = 0;
  virtual bool is_tracked(int id) const = 0;
  virtual const std::vector<int>& leaves() const = 0;
  virtual array gradient(int leaf) const = 0;
  /// The seed and the offset of the generator.
  virtual std::pair<std::uint64_t, std::uint64_t> randomness() const = 0;
};

}  // namespace fuzz
