// The default number of threads, and the CPU quota of a container, which is read here from mock files.
#include <dyn/system/processor.hpp>

#include "support/expect.hpp"
#include "support/scratch_folder.hpp"

namespace {

namespace detail = dyn::detail;

#ifdef __linux__
using files = std::initializer_list<std::pair<std::string, std::string>>;

int quota_of(const std::string& groups, const std::string& mounts, files limits) {
  const expect::scratch_folder root;
  const auto write = [&](const std::string& name, const std::string& text) {
    std::filesystem::create_directories((root / name).parent_path());
    root.write(name, text);
  };
  write("proc/self/cgroup", groups);
  write("proc/self/mountinfo",
        "22 1 8:1 / / rw - overlay overlay rw," + std::string(5000, 'x') + "\n" + mounts);
  for (const auto& [name, text] : limits) write(name, text);
  return detail::system::control_groups(root.path.c_str()).cpu_quota();
}

constexpr int no_quota = detail::system::no_cpu_quota;

TEST_CASE("cpu quota: version 2 gives whole cores, and the smallest of the nested groups") {
  const std::string mount = "30 22 0:26 / /cg rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n";
  const auto of_container = [&](const std::string& text) {
    return quota_of("0::/\n", mount, {{"cg/cpu.max", text}});
  };
  CHECK(of_container("400000 100000\n") == 4);
  CHECK(of_container("250000 100000\n") == 2);
  CHECK(of_container("5000 100000\n") == 1);
  for (const char* text : {"max 100000\n", "", "words", "400000\n", "400000 0\n", "99999999999999999999 1\n"})
    CHECK_MESSAGE(of_container(text) == no_quota, std::string(text));

  const auto nested = [&](const std::string& outer, const std::string& inner) {
    return quota_of(
        "0::/pod/my job:1\n", mount,
        {{"cg/pod/cpu.max", outer}, {"cg/pod/my job:1/cpu.max", inner}, {"cg/other/cpu.max", "1 1"}});
  };
  CHECK(nested("300000 100000", "max 100000") == 3);
  CHECK(nested("300000 100000", "800000 100000") == 3);
  CHECK(nested("300000 100000", "100000 50000") == 2);
}

TEST_CASE("cpu quota: version 1, where a container's mount starts at its own group") {
  const auto of_group = [](const std::string& group, const std::string& outer) {
    return quota_of("5:cpuset:/x\n4:cpu,cpuacct:" + group + "\n0::/\n",
                    "31 22 0:27 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n"
                    "32 22 0:28 /docker/a /cg/cpu,cpuacct ro master:9 - cgroup cgroup rw,cpu,cpuacct\n"
                    "33 22 0:29 / /cg/unified rw - cgroup2 cgroup2 rw\n",
                    {{"cg/cpu,cpuacct/cpu.cfs_quota_us", outer},
                     {"cg/cpu,cpuacct/cpu.cfs_period_us", "100000\n"},
                     {"cg/cpu,cpuacct/job/cpu.cfs_quota_us", "100000\n"},
                     {"cg/cpu,cpuacct/job/cpu.cfs_period_us", "50000\n"},
                     {"cg/cpuset/cpu.cfs_quota_us", "1\n"},
                     {"cg/cpuset/cpu.cfs_period_us", "1\n"}});
  };
  CHECK(of_group("/docker/a", "600000\n") == 6);
  CHECK(of_group("/docker/a", "-1\n") == no_quota);
  CHECK(of_group("/docker/a/job", "600000\n") == 2);
  CHECK(of_group("/docker/ab", "600000\n") == no_quota);
}

TEST_CASE("cpu quota: there is none without control groups") {
  CHECK(quota_of("", "", {}) == no_quota);
  CHECK(quota_of("nonsense\n:\n0::/a\n", "- cgroup2 \n 1 - cgroup2 \n", {}) == no_quota);
  CHECK(detail::system::control_groups(expect::scratch_folder().path.c_str()).cpu_quota() == no_quota);
}
#endif

#ifdef _OPENMP
TEST_CASE("cpu quota: it limits the default team, but not a count that the user has chosen") {
  const int outer = omp_get_max_threads();
  CHECK(detail::available_threads() >= 1);
  const bool has_variable = !detail::system::environment_variable("OMP_NUM_THREADS").empty();
  CHECK(detail::share_of_cores.openmp_default == (has_variable ? -1 : omp_get_num_procs()));
  CHECK(detail::share_of_cores.most <= detail::system::cpu_quota());

  // A machine of eight cores, and a quota of three.
  const int most = detail::share_of_cores.most.exchange(8);
  const int openmp_default = detail::share_of_cores.openmp_default.exchange(8);
  omp_set_num_threads(8);
  detail::share_of_cores.lower_to(3);
  detail::share_of_cores.lower_to(5);
  CHECK(detail::available_threads() == 3);
  {
    const dyn::num_threads chosen(8);
    CHECK(detail::available_threads() == 8);
  }
  omp_set_num_threads(6);
  CHECK(detail::available_threads() == 6);
  omp_set_num_threads(8);
  detail::share_of_cores.openmp_default = -1;  // as under OMP_NUM_THREADS=8
  CHECK(detail::available_threads() == 8);

  omp_set_num_threads(outer);
  detail::share_of_cores.most = most;
  detail::share_of_cores.openmp_default = openmp_default;
}
#endif

}  // namespace
