// The ATTENTION table of workloads.py: 12 heads of 64 features on 512 tokens.
#include "workload.hpp"

namespace bench {
namespace {

using tensor = dyn::tensor<float>;

workload heads(std::string name, bool causal) {
  const auto in_dyn = [=](const tensor& q, const tensor& k, const tensor& v) -> tensor {
    return scaled_dot_product_attention(q, k, v, std::nullopt, 0, causal);
  };
  const input each = randn(1, 12, 512, 64);
  return make_workload(std::move(name), in_dyn, each, each, each);
}

const register_table attention("ATTENTION",
                               {heads("attention_512", false), heads("attention_512_causal", true)});

}  // namespace
}  // namespace bench
