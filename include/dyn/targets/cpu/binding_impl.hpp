// Schedules the steps of a fused plan for the sizes of a call, and lays out its temporaries.
#pragma once

#include <algorithm>
#include <dyn/targets/cpu/binding.hpp>

namespace dyn::detail {

DYN_COLD plan_variables::plan_variables(const fused_layout& plan) {
  using place = plan_buffer::place;
  for (id s = 0; s < plan.steps.size(); ++s) {
    const plan_step& step = plan.steps[s];
    const auto first = static_cast<id>(sizes.size());
    const auto watch = [&](span<const sym_int> values) {
      constexpr std::size_t search_depth = 16;
      for (const sym_int size : values) {
        const sym_int* const recent = sizes.end() - std::min(sizes.size() - first, search_depth);
        const auto is_it = [&](sym_int known) { return symbol::word(known) == symbol::word(size); };
        if (size.is_symbolic() && std::none_of(recent, std::as_const(sizes).end(), is_it))
          sizes.push_back(size);
      }
    };
    watch(step.attributes);
    for (const indexed_array<sym_int>& target : step.targets) {
      const sym_int numbers[] = {target.size, target.stride, target.elements};
      watch(numbers);
    }
    for (const plan_array& array : step.arrays) {
      watch({array.view.sizes.begin(), array.view.rank()});
      watch({array.view.strides.begin(), array.view.rank()});
    }
    if (sizes.size() != first) steps.push_back({s, first, static_cast<id>(sizes.size() - first)});
  }
  bool slots_vary = false;
  for (id index = 0; index < plan.buffers.size(); ++index) {
    const plan_buffer& buffer = plan.buffers[index];
    if (buffer.where == place::scalar || buffer.where == place::size || buffer.where == place::output)
      placed.push_back(index);
    if (buffer.where != place::temporary) continue;
    if (buffer.host != none) guests.push_back(index);
    temporaries.push_back(index);
    slots_vary = slots_vary || buffer.elements.is_symbolic();
  }
  if (!slots_vary || plan.is_packed) temporaries.clear();
}

DYN_CORE void measure_loop(const plan_step& step, size_values value_of, loop_sizes& sizes) {
  sizes.extents.resize(0);
  sizes.fixed = 0;
  for (const sym_int size : step.axes) {
    sizes.fixed |= size.is_symbolic() ? 0 : dim_bit(sizes.extents.size());
    sizes.extents.push_back(value_of(size));
  }
  sizes.strides.assign(step.streams().size(), sizes.extents);
  for (axis_values* strides = sizes.strides.data(); const plan_array& array : step.streams()) {
    for (std::size_t d = 0; d < step.axes.size(); ++d) (*strides)[d] = value_of(array.view.strides[d]);
    ++strides;
  }
  sizes.targets.clear();
  for (const indexed_array<sym_int>& target : step.targets)
    sizes.targets.push_back({value_of(target.size), value_of(target.stride), value_of(target.elements)});
  sizes.tuned_tile = step.tuned_tile;
}

DYN_COLD void binding::start(const fused_layout& plan) {
  steps = std::vector<bound_step>(plan.steps.size());
  addresses.assign(plan.buffers.size(), nullptr);
  size_buffers.assign(plan.buffers.size(), 0);
  output_storage.assign(plan.buffers.size(), nullptr);
  taken.assign(plan.buffers.size(), 0);
  slot_offsets.clear();
  for (const plan_step& step : plan.steps) starts.make_room(step.arrays.size());
  for (id index = 0; index < plan.buffers.size(); ++index) {
    if (plan.buffers[index].where == plan_buffer::place::constant)
      addresses[index] = reinterpret_cast<std::byte*>(const_cast<std::uint64_t*>(&plan.buffers[index].bits));
  }
}

DYN_CORE void binding::bind_step(const fused_layout& plan, const plan_step& step, size_values value_of,
                                 bound_step& bound) {
  bound.threads = 0;
  bound.arrays.clear();
  bound.item_sizes.clear();
  if (step.what == instruction::role::map) {
    measure_loop(step, value_of, sizes_);
    schedule_loop(step.body, sizes_, bound.schedule, generation_for(plan, step, code_));
    bound.is_direct = bound.direct.prepare(bound.schedule, spare_);
  } else if (step.has_epilogue()) {
    measure_loop(step, value_of, sizes_);
    if (!bound.epilogue) bound.epilogue = make_owned<epilogue_schedule>();
    schedule_epilogue(step.body, sizes_, step.lead, *bound.epilogue, generation_for(plan, step, code_));
  }
}

DYN_CORE void binding::bind(const fused_layout& plan, const plan_variables& variables, size_values value_of) {
  const auto bind_one = [&](id s) __attribute__((noinline)) {
    bound_step& bound = steps[s];
    bind_step(plan, plan.steps[s], value_of, bound);
    for (const plan_array& array : plan.steps[s].own_arrays()) {
      const dtype type = plan.buffers[array.buffer].type;
      const array_ref& located =
          bound.arrays[bound.arrays.push_back(locate(nullptr, type, array.view, value_of))];
      bound.item_sizes.push_back(located.is_empty() ? 0 : static_cast<std::int64_t>(element_size(type)));
    }
  };
  const bool is_new = !std::exchange(is_valid, false);
  if (is_new) {
    start(plan);
    sizes_.lead = none;
    watched.assign(variables.sizes.size(), 0);
    for (id s = 0; s < plan.steps.size(); ++s) bind_one(s);
  }
  for (const plan_variables::dynamic_step& each : variables.steps) {
    bool changed = false;
    for (id k = each.first; k < each.first + each.count; ++k) {
      const std::int64_t now = value_of(variables.sizes[k]);
      changed = std::exchange(watched[k], now) != now || changed;
    }
    if (changed && !is_new) bind_one(each.step);
  }
  // The slots stay where they are for as long as they are large enough.
  const auto fits = [&](id index) {
    const plan_buffer& buffer = plan.buffers[index];
    return bytes_of(buffer, value_of) <= slot_offsets[buffer.index + 1] - slot_offsets[buffer.index];
  };
  if (is_new && plan.is_packed) {
    slot_offsets.assign(1, plan.packed_bytes);
    place_temporaries(plan, nullptr);
  } else if (is_new || !std::all_of(variables.temporaries.begin(), variables.temporaries.end(), fits)) {
    slot_offsets.assign(plan.slot_count + 1, 0);
    for (const plan_buffer& buffer : plan.buffers) {
      if (buffer.where != plan_buffer::place::temporary) continue;
      std::size_t& size = slot_offsets[buffer.index + 1];
      size = std::max(size, round_up(bytes_of(buffer, value_of), buffer_alignment));
    }
    for (std::size_t slot = 0; slot < plan.slot_count; ++slot) slot_offsets[slot + 1] += slot_offsets[slot];
    place_temporaries(plan, nullptr);
  }
  is_valid = true;
}

DYN_CORE void binding::place_temporaries(const fused_layout& plan, std::byte* memory) {
  base = memory;
  for (id index = 0; index < plan.buffers.size(); ++index) {
    const plan_buffer& buffer = plan.buffers[index];
    if (buffer.where != plan_buffer::place::temporary || buffer.host != none) continue;
    addresses[index] =
        memory == nullptr ? nullptr : memory + (plan.is_packed ? buffer.offset : slot_offsets[buffer.index]);
  }
}

DYN_COLD void binding::discard_unused(const fused_layout& plan, id step, size_values value_of,
                                      std::size_t bytes) const {
  // Outputs have been written by now, so nothing may be allocated, not even to sort the temporaries.
  for (std::byte* free = base; free != base + bytes;) {
    std::byte *used = base + bytes, *after = used;
    for (id index = 0; index < plan.buffers.size(); ++index) {
      const plan_buffer& buffer = plan.buffers[index];
      if (buffer.where != plan_buffer::place::temporary || buffer.host != none || buffer.first_step >= step ||
          buffer.last_step < step)
        continue;
      std::byte* const end = addresses[index] + bytes_of(buffer, value_of);
      if (end <= free || addresses[index] >= used) continue;
      used = std::max(addresses[index], free);
      after = end;
    }
    discard_pages(free, used);
    free = after;
  }
}

}  // namespace dyn::detail
