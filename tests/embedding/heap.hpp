// Counts the program's allocations and makes them fail: operator new's, and Eigen's, which are malloc's.
#pragma once

namespace heap {

long blocks_alive();
long bytes_alive();

/// Allocation number `which` from now fails, counting from 0, and with `stays` so does every later one.
void fail_at(long which, bool stays);
/// Lets allocations succeed again, and returns how many were asked for since `fail_at`.
long stop_failing();

}  // namespace heap
