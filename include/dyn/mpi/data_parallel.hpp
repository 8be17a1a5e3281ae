// Keeps the copies of a model in several processes equal, by averaging their gradients.
#pragma once

#include <dyn/compile/allow_in_graph.hpp>
#include <dyn/mpi/environment.hpp>
#include <dyn/nn/module.hpp>
#include <dyn/ops/shape/list.hpp>
#include <functional>
#include <string>
#include <vector>

namespace dyn {

namespace detail {

/// The mean of a vector over the processes. It runs at once, outside the graph: an op of a graph may be
/// dropped, merged, reordered or run again after a failure, and any of those would put the processes out of
/// step.
template <class T>
tensor<T> mean_over(const process_group& group, const tensor<T>& own) {
  const auto sum = [group](const tensor<T>& share) {
    const ref<tensor_data> read = read_elements("all_reduce", access::data(share), {});
    const tensor_data& data = *read;
    const std::int64_t length = share.numel();
    ref<tensor_data> total = allocate_tensor(dtype_of<T>, dense(data.view.sizes));
    const ref<tensor_data> packed =
        data.view.strides[0] == 1 ? ref<tensor_data>() : copy_of(data.elements(), row_major(1));
    group.sum(reinterpret_cast<const T*>((packed ? *packed : data).first_element()),
              reinterpret_cast<T*>(total->first_element()), static_cast<std::size_t>(length));
    return access::wrap<tensor<T>>(on_device(*total, access::data(share).device));
  };
  return dyn::allow_in_graph(sum, "all_reduce")(own / static_cast<T>(group.size));
}

/// Parameters whose gradients travel in one message. Half and bfloat16 ones are summed in `float`.
template <class T>
struct gradient_bucket {
  using wide = widened<T>;
  std::vector<parameter<T>> members;
  std::size_t bytes = 0;

  void operator()(const process_group& group) const {
    std::vector<tensor<wide>> parts;
    parts.reserve(members.size());
    for (const parameter<T>& each : members) parts.emplace_back(dyn::flatten(dyn::cast<wide>(each.grad())));
    const tensor<wide> mean = mean_over<wide>(group, dyn::cat(parts));
    for (std::int64_t first = 0; const parameter<T>& each : members) {
      if (each.requires_grad())
        each.set_grad(dyn::cast<T>(dyn::reshape(dyn::narrow(mean, 0, first, each.numel()), each.shape())));
      first += each.numel();
    }
  }
};

/// The first line that differs between two texts of whole lines, from each of them.
inline std::pair<std::string_view, std::string_view> first_difference(std::string_view a,
                                                                      std::string_view b) {
  const auto same = static_cast<std::size_t>(std::ranges::mismatch(a, b).in1 - a.begin());
  const std::size_t start = a.substr(0, same).rfind('\n') + 1;
  const auto line = [&](std::string_view text) { return text.substr(start, text.find('\n', start) - start); };
  return {line(a), line(b)};
}

}  // namespace detail

namespace mpi {

/// The options of `data_parallel`.
struct data_parallel_options {
  MPI_Comm communicator = MPI_COMM_WORLD;
  /// Gradients are gathered into messages of up to this size. A larger one goes alone.
  std::size_t bucket_bytes = std::size_t{25} << 20;
};

/// Each process trains the same model on its own part of a batch. Every process of the communicator must
/// construct it and call its functions, in the same order.
class data_parallel {
 public:
  /// Gives every process the parameters and buffers of rank 0. If the models differ in a key, a shape, a
  /// type, or what is frozen or tied, every process throws.
  template <class Module>
  explicit data_parallel(const Module& module, const data_parallel_options& settings = {})
      : group_(settings.communicator), bucket_bytes_(settings.bucket_bytes) {
    group_.share_cores();
    detail::address_numbers numbers;
    detail::for_each_cell(module, [&](const std::string& key, const std::shared_ptr<detail::cell>& state) {
      const auto [number, is_new] = numbers.number(state.get());
      if (is_new)
        cells_.push_back({key, state, state->is_parameter && !state->handle().past});
      else
        detail::append(cells_[number].keys, {" = ", key});
    });
    broadcast();
    add_buckets<float>(module);
    add_buckets<double>(module);
    add_buckets<half>(module);
    add_buckets<bfloat16>(module);
  }

  /// This process's number in the communicator, from 0, and how many processes there are.
  int rank() const { return group_.rank; }
  int size() const { return group_.size; }

  /// Replaces each gradient with its mean over the processes, with no graph break. A missing one counts as
  /// zeros, so afterwards each parameter that is not frozen has a gradient.
  void average_gradients() const {
    for (const entry& each : cells_) {
      if (each.was_frozen && each.state->handle().past) {
        detail::fail<error>({"average_gradients: ", detail::one_line(each.keys),
                             " was frozen when the data_parallel was made; make a new one"});
      }
    }
    const no_grad untracked;
    for (const auto& bucket : buckets_) bucket(group_);
  }

  /// The mean of a tensor, such as a loss, that has one shape in all processes. It is untracked.
  template <detail::tensor_like X>
  tensor<detail::element_of<X>> average(const X& x) const {
    using T = detail::element_of<X>;
    static_assert(detail::floating<T>,
                  "dyn::mpi: average needs a floating tensor; convert it with dyn::cast");
    using wide = detail::widened<T>;
    const no_grad untracked;
    return dyn::cast<T>(
        dyn::reshape(detail::mean_over<wide>(group_, dyn::flatten(dyn::cast<wide>(x))), x.shape()));
  }

  /// Checks the models and copies the state of rank 0 again. Call it after rank 0 has loaded a state, or to
  /// make running statistics agree. It breaks a graph.
  void broadcast(std::source_location where = std::source_location::current()) const {
    detail::break_graph({"data_parallel broadcasts the model"}, where);
    check_models();
    for (const entry& each : cells_) {
      detail::tensor_handle& handle = each.state->handle();
      const detail::tensor_data& own = *handle.data;
      auto fresh = detail::copy_of(detail::on_host(own)->elements(), detail::row_major(own.view.rank()));
      const auto count = static_cast<std::size_t>(detail::volume(own.view.sizes));
      group_.broadcast(fresh->first_element(), count * element_size(own.type), 0);
      detail::assign_update(handle, detail::on_device(*fresh, own.device));
    }
  }

 private:
  struct entry {
    std::string keys;  // more than one if it is tied
    std::shared_ptr<detail::cell> state;
    bool was_frozen;
  };

  void check_models() const {
    std::string own;
    for (const entry& each : cells_) {
      const detail::tensor_handle& handle = each.state->handle();
      detail::require_elements("data_parallel", *handle.data);
      const char* kind = !each.state->is_parameter ? "buffer"
                         : handle.past             ? "parameter"
                                                   : "frozen parameter";
      detail::append(own, {"the ", kind, " ", detail::one_line(each.keys), " of ", each.state->type,
                           handle.data->view.sizes, "\n"});
    }
    detail::append(own, {"no more state, and bucket_bytes = ", bucket_bytes_, "\n"});
    const std::string first = group_.broadcast(own, 0);
    if (own == first) return group_.throw_together({});
    const auto [theirs, ours] = detail::first_difference(first, own);
    group_.throw_together(
        detail::join({"data_parallel: the models differ: where rank 0 has ", theirs, ", rank ", rank(),
                      " has ", ours, "; build the same model on every rank"}));
  }

  /// A module's type does not tell which element types it holds, since an ONNX model has its file's.
  template <class T, class Module>
  void add_buckets(const Module& module) {
    detail::gradient_bucket<T> bucket;
    for (const parameter<T>& each : dyn::parameters<T>(module)) {
      if (!each.requires_grad()) continue;
      const std::size_t bytes = static_cast<std::size_t>(each.numel()) * sizeof(detail::widened<T>);
      if (bucket.bytes != 0 && bucket.bytes + bytes > bucket_bytes_)
        buckets_.emplace_back(std::exchange(bucket, {}));
      bucket.members.push_back(each);
      bucket.bytes += bytes;
    }
    if (bucket.bytes != 0) buckets_.emplace_back(std::move(bucket));
  }

  detail::process_group group_;
  std::size_t bucket_bytes_;
  std::vector<entry> cells_;
  std::vector<std::function<void(const detail::process_group&)>> buckets_;
};

}  // namespace mpi
}  // namespace dyn
