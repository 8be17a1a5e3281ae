// Counts the program's allocations and makes them fail: operator new's, and Eigen's, which are malloc's.
#pragma once

namespace heap {

long blocks_alive();
long bytes_alive();

/// Allocation number `which` from now fails, counting from 0, and with `stays` so does every later one.
void fail_at(long which, bool stays);
/// Ends that, and returns how many allocations were asked for meanwhile.
long stop_failing();

}  // namespace heap
