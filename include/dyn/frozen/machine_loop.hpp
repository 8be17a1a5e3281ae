// Runs the turns of a loop as one generated function, given the ops of one turn.
#pragma once

#include <dyn/frozen/recorded_turn.hpp>
#include <dyn/targets/x86/unrolled/kernel.hpp>
#include <dyn/trace/call_context.hpp>

namespace dyn::detail {

template <class = void>
class machine_loop {
 public:
  /// `inputs` are the carried values, which are dense, and then the tensors that are scanned.
  machine_loop(function_state& function, recorded_turn<>& turn, const turn_roles& roles, tensors inputs)
      : turn_(turn), roles_(roles), inputs_(std::move(inputs)) {
    list<std::uint64_t>& key = turn.key;
    key.push_back(roles.carried | std::uint64_t{roles.scanned} << 24 | std::uint64_t{roles.has_test} << 48);
    for (const tensors* all : {&inputs_, &turn.captures}) {
      for (const any_tensor& input : *all) {
        const layout view = slice_of(input);
        key.push_back(static_cast<std::uint64_t>(input.dtype()) | view.rank() << 8);
        for (std::size_t d = 0; d < view.rank(); ++d) {
          key.push_back(static_cast<std::uint64_t>(view.sizes[d].value()));
          key.push_back(view.sizes[d] == 1 ? 0 : static_cast<std::uint64_t>(view.strides[d].value()));
        }
      }
    }
    known_ = function.find_loop(key);
    if (!known_ && !this_thread.no_new_plans) function.add_loop(known_ = generate());
  }

  /// Why it cannot run, or nothing.
  std::string_view refusal() const {
    return known_ ? std::string_view(kernel().refusal) : "no new plans may be made";
  }
  const known_loop& known() const { return *known_; }

  /// Gives the carried values and the stacked outputs, and sets `turns` to those that it has run. If an
  /// element has needed more than generated code does, it gives nothing.
  tensors run(std::int64_t& turns, workspace& memory) const {
    list<kernel_operand> arrays;
    arrays.make_room(2 * inputs_.size() + turn_.captures.size() + known_->turn.outputs().size());
    const auto add = [&](const any_tensor& whole, bool advances) {
      const tensor_data& data = access::data(whole);
      const std::int64_t stride = advances ? data.view.strides[0].value() : 0;
      arrays.push_back({data.host_address(), static_cast<std::size_t>(stride) * element_size(data.type)});
    };
    for (const any_tensor& input : inputs_) add(input, is_scanned(input));
    for (const any_tensor& input : turn_.captures) add(input, false);
    tensors results;
    results.reserve(known_->turn.outputs().size());
    for (std::size_t k = 0; k < known_->turn.outputs().size() - (roles_.has_test ? 1 : 0); ++k) {
      const dtype type = known_->turn.value(known_->turn.outputs()[k]).dtype;
      const layout home = k < roles_.carried ? slice_of(inputs_[k]) : stacked(kernel().output(k), turns);
      add(results.emplace_back(access::wrap<any_tensor>(allocate_tensor(type, home))), k >= roles_.carried);
    }
    const int threads = kernel().threads_for(turns);
    std::byte* const scratch = memory.reserve(kernel().scratch_bytes() * static_cast<std::size_t>(threads));
    turns = kernel().run(arrays.data(), turn_.scalars.data(), turns, threads, scratch);
    return turns != 0 ? results : tensors();
  }

 private:
  const unrolled_kernel<>& kernel() const {
    return *static_cast<const unrolled_kernel<>*>(known_->code.get());
  }
  bool is_scanned(const any_tensor& input) const {
    return std::less_equal<>()(inputs_.data() + roles_.carried, &input) &&
           std::less<>()(&input, inputs_.data() + inputs_.size());
  }
  /// The layout of the part of an input that one turn reads.
  layout slice_of(const any_tensor& input) const {
    layout view = without_dims(access::data(input).view, is_scanned(input) ? dim_bit(0) : 0);
    view.offset = 0;
    return view;
  }
  static layout stacked(const layout& row, std::int64_t count) {
    check_rank("scan", row.rank() + 1);
    layout all{extents(1, count), extents(1, product(row.sizes)), 0};
    for (std::size_t d = 0; d < row.rank(); ++d) all.push_back(row.sizes[d], row.strides[d]);
    check_sizes("scan", all.sizes);
    return all;
  }

  [[gnu::cold]] std::shared_ptr<const known_loop> generate() const {
    tensors slices;
    for (const any_tensor& input : inputs_)
      slices.push_back(access::wrap<any_tensor>(make_tensor(input.dtype(), slice_of(input), {})));
    const graph g = turn_.to_graph(slices);
    const auto code = std::make_shared<const unrolled_kernel<>>(g, roles_);
    const std::string path =
        code->lanes() == 1
            ? "generated as a machine loop"
            : join({"generated as a machine loop, on ", code->lanes(), " elements of its batch at a time"});
    kernel_info kernel = describe_unrolled(g, path);
    kernel.generated = code->refusal.empty();
    return std::make_shared<const known_loop>(known_loop{turn_.key, g, std::move(kernel), code});
  }

  const recorded_turn<>& turn_;
  turn_roles roles_;
  tensors inputs_;
  std::shared_ptr<const known_loop> known_;
};

}  // namespace dyn::detail
