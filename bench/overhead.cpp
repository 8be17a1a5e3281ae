// The OVERHEAD table of workloads.py: work so small that the call itself is what gets timed.
#include "workload.hpp"

namespace bench {
namespace {

const auto sin_cos = [](const auto& x) { return sin(x) + cos(x); };

const register_table overhead("OVERHEAD", {make_workload("sin_cos_16", sin_cos, sin_cos, randn(16))});

}  // namespace
}  // namespace bench
