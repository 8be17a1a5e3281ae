// The definitions of the engine, which <dyn/dyn.hpp> includes by default.
//
// To compile them only once, define DYN_SEPARATE_CORE in the whole program and include this in one source
// file.
#pragma once

#include <dyn/backend/accuracy_impl.hpp>
#include <dyn/backend/eager_impl.hpp>
#include <dyn/backend/executable_impl.hpp>
#include <dyn/backend/fused_impl.hpp>
#include <dyn/backend/grouping_impl.hpp>
#include <dyn/backend/interpreter_impl.hpp>
#include <dyn/backend/lay_out_impl.hpp>
#include <dyn/backend/lower_impl.hpp>
#include <dyn/backend/memory_impl.hpp>
#include <dyn/backend/program_impl.hpp>
#include <dyn/backend/push_views_impl.hpp>
#include <dyn/backend/registry_impl.hpp>
#include <dyn/backend/statements_impl.hpp>
#include <dyn/compile/report_impl.hpp>
#include <dyn/core/containers_impl.hpp>
#include <dyn/core/errors_impl.hpp>
#include <dyn/core/layout_impl.hpp>
#include <dyn/core/storage_impl.hpp>
#include <dyn/core/symbols_impl.hpp>
#include <dyn/graph/generalise_impl.hpp>
#include <dyn/graph/graph_impl.hpp>
#include <dyn/graph/op_info_impl.hpp>
#include <dyn/graph/print_impl.hpp>
#include <dyn/kernel/copy_impl.hpp>
#include <dyn/kernel/loop_impl.hpp>
#include <dyn/kernel/loop_kernel_impl.hpp>
#include <dyn/kernel/parallel_impl.hpp>
#include <dyn/kernel/schedule_impl.hpp>
#include <dyn/kernel/tiling_impl.hpp>
#include <dyn/trace/call_context_impl.hpp>
#include <dyn/trace/call_impl.hpp>
#include <dyn/trace/dispatch_impl.hpp>
#include <dyn/trace/function_state_impl.hpp>
#include <dyn/trace/journal_impl.hpp>
#include <dyn/trace/loans_impl.hpp>
#include <dyn/trace/opaque_impl.hpp>
#include <dyn/trace/profile_output_impl.hpp>
#include <dyn/trace/profiler_impl.hpp>
#include <dyn/trace/recover_impl.hpp>
#include <dyn/trace/tape_impl.hpp>
