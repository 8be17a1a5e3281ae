// The processes that train together: those that mpirun started, or just this one, which then needs no MPI.
#pragma once

#include <cstdlib>
#include <dyn/dyn.hpp>
#include <optional>

inline bool under_mpirun() {
  return std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr || std::getenv("PMI_SIZE") != nullptr;
}

#ifdef WITH_MPI
#include <dyn/mpi.hpp>

class ranks {
 public:
  explicit ranks(const dyn::nn::sequential& model) {
    if (!under_mpirun()) return;
    mpi_.emplace();
    sync_.emplace(model);
  }

  int rank() const { return mpi_ ? mpi_->rank() : 0; }
  int size() const { return mpi_ ? mpi_->size() : 1; }
  void average_gradients() const {
    if (sync_) sync_->average_gradients();
  }
  dyn::tensor<float> average(const dyn::tensor<float>& x) const { return sync_ ? sync_->average(x) : x; }
  /// Whether `here` is true on any rank. Every rank must call it.
  bool any(bool here) const { return sync_ ? average(dyn::tensor<float>{here}).item() > 0 : here; }

 private:
  std::optional<dyn::mpi::environment> mpi_;
  std::optional<dyn::mpi::data_parallel> sync_;
};

#else

class ranks {
 public:
  explicit ranks(const dyn::nn::sequential& /*model*/) {
    if (under_mpirun())
      throw std::runtime_error("this was built without MPI; install libopenmpi-dev and run it again");
  }

  int rank() const { return 0; }
  int size() const { return 1; }
  void average_gradients() const {}
  dyn::tensor<float> average(const dyn::tensor<float>& x) const { return x; }
  bool any(bool here) const { return here; }
};

#endif
