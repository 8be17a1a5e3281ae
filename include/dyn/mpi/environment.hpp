// Starts and ends MPI, and wraps the few collectives that dyn uses.
#pragma once

// The C++ bindings are obsolete, and would need a library of their own.
#ifndef OMPI_SKIP_MPICXX
#define OMPI_SKIP_MPICXX 1
#endif
#ifndef MPICH_SKIP_MPICXX
#define MPICH_SKIP_MPICXX 1
#endif
#include <mpi.h>

#include <algorithm>
#include <cstddef>
#include <dyn/core/errors.hpp>
#include <dyn/core/parallel.hpp>
#include <dyn/system/affinity.hpp>
#include <dyn/system/processor.hpp>
#include <exception>
#include <string>
#include <vector>

#ifdef _OPENMP
#include <omp.h>
#endif

namespace dyn {

namespace detail {

/// By default MPI ends the job on an error; a code comes back only under another error handler.
inline void check_mpi(std::string_view call, int code) {
  if (code == MPI_SUCCESS) return;
  char message[MPI_MAX_ERROR_STRING];
  int length = 0;
  MPI_Error_string(code, message, &length);
  fail<error>({call, " failed: ", std::string_view(message, static_cast<std::size_t>(length))});
}

inline bool mpi_has(int (*ask)(int*)) {
  int answer = 0;
  ask(&answer);
  return answer != 0;
}

/// The fraction of its cores' time that one rank gets. `allowed` is 1 for each core that the rank may use,
/// and `users` counts the ranks that may use each core.
inline double part_of_cores(const std::vector<int>& allowed, const std::vector<int>& users) {
  double cores = 0, own = 0;
  for (std::size_t core = 0; core < allowed.size(); ++core) {
    if (allowed[core] == 0) continue;
    cores += 1;
    own += 1.0 / users[core];
  }
  return cores != 0 ? own / cores : 1;
}

/// The processes of a communicator. All of them must make the same calls, in the same order.
class process_group {
 public:
  explicit process_group(MPI_Comm communicator) : communicator_(communicator) {
    require_running();
    if (communicator == MPI_COMM_NULL)
      fail<error>({"dyn::mpi: the communicator is MPI_COMM_NULL, so this process is in no group"});
    check_mpi("MPI_Comm_rank", MPI_Comm_rank(communicator, &rank));
    check_mpi("MPI_Comm_size", MPI_Comm_size(communicator, &size));
  }

  void broadcast(void* data, std::size_t bytes, int root) const {
    in_pieces(bytes, [&](std::size_t first, int count) {
      check_mpi("MPI_Bcast",
                MPI_Bcast(static_cast<std::byte*>(data) + first, count, MPI_BYTE, root, communicator_));
    });
  }
  std::string broadcast(std::string text, int root) const {
    std::uint64_t length = text.size();
    broadcast(&length, sizeof length, root);
    text.resize(length);
    broadcast(text.data(), text.size(), root);
    return text;
  }

  template <std::floating_point T>
  void sum(const T* own, T* total, std::size_t length) const {
    in_pieces(length, [&](std::size_t first, int count) {
      check_mpi("MPI_Allreduce",
                MPI_Allreduce(own + first, total + first, count,
                              std::same_as<T, float> ? MPI_FLOAT : MPI_DOUBLE, MPI_SUM, communicator_));
    });
  }

  /// If any process has a problem, all of them throw the first.
  void throw_together(const std::string& problem) const {
    int first = problem.empty() ? size : rank;
    check_mpi("MPI_Allreduce", MPI_Allreduce(MPI_IN_PLACE, &first, 1, MPI_INT, MPI_MIN, communicator_));
    if (first != size) fail<error>({broadcast(problem, first)});
  }

  /// Lowers the default number of threads, so that the ranks on one machine share its cores.
  void share_cores() const {
    const std::vector<int> allowed = system::allowed_cores();
    std::vector<int> users(allowed.size());
    MPI_Comm machine = MPI_COMM_NULL;
    int ranks = 1;
    check_mpi("MPI_Comm_split_type",
              MPI_Comm_split_type(communicator_, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine));
    check_mpi("MPI_Comm_size", MPI_Comm_size(machine, &ranks));
    check_mpi("MPI_Allreduce", MPI_Allreduce(allowed.data(), users.data(), static_cast<int>(users.size()),
                                             MPI_INT, MPI_SUM, machine));
    check_mpi("MPI_Comm_free", MPI_Comm_free(&machine));
#ifdef _OPENMP
    // OMP_PROC_BIND ties this thread to one core, but OpenMP still knows how many the process was given.
    const double cores =
        part_of_cores(allowed, users) * omp_get_num_procs() + 1e-6;  // so that 1/3 * 3 gives 1
    share_of_cores.lower_to(std::max(1, std::min(static_cast<int>(cores), system::cpu_quota() / ranks)));
#endif
  }

  int rank = 0, size = 1;

 private:
  /// Throws unless MPI is running, since an MPI call would then end the process.
  static void require_running() {
    if (!mpi_has(MPI_Initialized) || mpi_has(MPI_Finalized))
      fail<error>(
          {"dyn::mpi: MPI is not running; keep one dyn::mpi::environment alive for as long as it is used"});
  }

  /// Calls `send(first, count)` on pieces of a message, each short enough for MPI's `int` counts.
  template <class Send>
  static void in_pieces(std::size_t length, Send send) {
    constexpr std::size_t longest = std::size_t{1} << 30;
    require_running();
    for (std::size_t first = 0; first < length; first += longest)
      send(first, static_cast<int>(std::min(longest, length - first)));
  }

  MPI_Comm communicator_;
};

}  // namespace detail

namespace mpi {

/// Keeps MPI running while it lives. If the program has started MPI itself, it leaves the ending to it too.
/// Otherwise every process must make one, and those on one machine then share its cores.
///
/// When an exception destroys it, it does not wait for the other processes, which may be waiting for this
/// one. The launcher then ends the whole job as this process exits. So make it inside the outermost `try`.
class environment {
 public:
  [[nodiscard]] environment() : owns_(start()), world_(MPI_COMM_WORLD) {
    if (owns_) world_.share_cores();
  }
  environment(const environment&) = delete;
  environment& operator=(const environment&) = delete;
  ~environment() {
    if (owns_ && std::uncaught_exceptions() == exceptions_ && !detail::mpi_has(MPI_Finalized)) MPI_Finalize();
  }

  /// This process's number, from 0, and how many there are.
  int rank() const { return world_.rank; }
  int size() const { return world_.size; }

 private:
  static bool start() {
    if (detail::mpi_has(MPI_Initialized)) return false;
    int provided = 0;
    detail::check_mpi("MPI_Init_thread", MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided));
    return true;
  }

  int exceptions_ = std::uncaught_exceptions();
  bool owns_;
  detail::process_group world_;
};

}  // namespace mpi
}  // namespace dyn
