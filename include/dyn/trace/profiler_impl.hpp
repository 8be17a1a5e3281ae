// Collects a profiler's events, and charges each kernel to the regions whose ops it computes.
#pragma once

#include <dyn/trace/profiler.hpp>

namespace dyn {

DYN_COLD profiler::profiler()
    : outer_(static_cast<profiler*>(detail::this_thread.listener)), began_(detail::now()) {
  detail::this_thread.listener = this;
}

DYN_COLD profiler::~profiler() {
  // A profiler on the heap may end before one that began after it.
  if (detail::this_thread.listener == this) detail::this_thread.listener = outer_;
  for (auto* inner = static_cast<profiler*>(detail::this_thread.listener); inner != nullptr;
       inner = inner->outer_) {
    if (inner->outer_ == this) inner->outer_ = outer_;
  }
}

DYN_COLD std::pair<detail::id, detail::id> profiler::add(std::string_view label, bool is_region,
                                                         std::int64_t start) {
  const std::uint64_t hash = std::hash<std::string_view>{}(label);
  detail::id row = row_index_.find(
      hash, [&](detail::id i) { return rows_[i].name == label && rows_[i].is_region == is_region; });
  if (row == detail::none) {
    row_index_.make_room(1);  // or a failure would leave a row that has no calls
    row = static_cast<detail::id>(rows_.size());
    rows_.push_back({std::string(label), is_region});
    row_index_.insert(hash, row);
  }
  ++rows_[row].calls;
  return {row, events_.size() == max_events
                   ? detail::none
                   : events_.push_back({row, static_cast<double>(start - began_) * 1e-9, 0, 0, 0})};
}

DYN_COLD void profiler::charge(detail::id row, detail::id index, double seconds, double later_seconds,
                               std::int64_t bytes) {
  rows_[row].seconds += seconds + later_seconds;
  rows_[row].bytes += bytes;
  if (index == detail::none) return;
  events_[index].seconds += seconds;
  events_[index].later_seconds += later_seconds;
  events_[index].bytes += bytes;
}

DYN_COLD void profiler::add_kernel(const detail::kernel_run& run) noexcept {
  if (outer_ != nullptr) outer_->add_kernel(run);
  const double seconds = static_cast<double>(run.finish - run.start) * 1e-9;
  try {
    constexpr std::size_t most_names = 12;
    std::string label(run.name);
    for (std::size_t i = 0; run.name.empty() && i < std::min(run.nodes.size(), most_names); ++i) {
      detail::append(label, {i == 0 ? "" : "+", run.owner->value(run.nodes[i]).op});
    }
    if (run.name.empty() && run.nodes.size() > most_names)
      detail::append(label, {" and ", run.nodes.size() - most_names, " more"});
    const auto [row, index] = add(label, false, run.start);
    charge(row, index, seconds, 0, run.bytes);
  } catch (const std::bad_alloc&) {
    incomplete_ = true;
  }
  for (const region& labelled : regions_) {
    // A region that is open, and did not begin on this tape, spans the kernel in time.
    bool shares = labelled.scope != nullptr && (run.owner == nullptr || labelled.recorded != running_);
    if (run.owner != nullptr && labelled.recorded == running_) {
      shares = run.nodes.empty();
      for (const graph::value_id node : run.nodes) {
        const std::size_t op = node - run.owner->inputs().size();
        shares = shares || (op >= labelled.first_op && op < labelled.end_op);
      }
    }
    if (shares) charge(labelled.row, labelled.event, 0, labelled.scope == nullptr ? seconds : 0, run.bytes);
  }
}

DYN_COLD void profiler::end_graph(const detail::tape& recorded) noexcept {
  if (outer_ != nullptr) outer_->end_graph(recorded);
  running_ = nullptr;
  std::size_t count = 0;
  for (region labelled : regions_) {
    if (labelled.recorded == &recorded) labelled.first_op = 0;
    if (labelled.recorded != &recorded || labelled.scope != nullptr) regions_[count++] = labelled;
  }
  regions_.truncate(count);
}

DYN_COLD void profiler::open_region(const void* scope, std::string_view label) {
  const detail::tape* recorded = detail::this_thread.recording;
  regions_.make_room(1);
  const std::int64_t start = detail::now();
  const auto [row, index] = add(label, true, start);
  regions_.push_within_room({scope, row, index, start, recorded,
                             recorded != nullptr ? recorded->nodes.size() : 0, ~std::size_t{0}});
}

DYN_COLD void profiler::close_region(const void* scope) noexcept {
  for (std::size_t k = regions_.size(); k-- > 0;) {
    region& labelled = regions_[k];
    if (labelled.scope != scope) continue;
    charge(labelled.row, labelled.event, static_cast<double>(detail::now() - labelled.start) * 1e-9, 0, 0);
    labelled.scope = nullptr;
    labelled.end_op = labelled.recorded != nullptr && labelled.recorded == detail::this_thread.recording
                          ? labelled.recorded->nodes.size()
                          : 0;
    if (labelled.end_op <= labelled.first_op) labelled = regions_.pop_back();
    return;
  }
}

DYN_COLD record_function::record_function(std::string_view label) {
  auto* const innermost = static_cast<profiler*>(detail::this_thread.listener);
  try {
    for (profiler* each = innermost; each != nullptr; each = each->outer_) each->open_region(this, label);
  } catch (...) {
    for (profiler* each = innermost; each != nullptr; each = each->outer_) each->close_region(this);
    throw;
  }
}

DYN_COLD record_function::~record_function() {
  for (auto* each = static_cast<profiler*>(detail::this_thread.listener); each != nullptr;
       each = each->outer_)
    each->close_region(this);
}

DYN_COLD void profiler::prepare_to_read() const {
  detail::break_graph({"a profiler was read"}, {});
  if (incomplete_)
    detail::fail<error>(
        {"profiler: memory ran out while it was recording, so some kernels are missing; profile a shorter "
         "run"});
}

DYN_COLD std::vector<profile_event> profiler::events() const {
  prepare_to_read();
  std::vector<profile_event> all(events_.size());
  for (std::size_t i = 0; i < all.size(); ++i) {
    const event& e = events_[i];
    all[i] = {rows_[e.row].name, rows_[e.row].is_region, e.start, e.seconds, e.later_seconds, e.bytes};
  }
  return all;
}

}  // namespace dyn
