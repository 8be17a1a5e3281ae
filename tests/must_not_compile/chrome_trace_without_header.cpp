// error: for a Chrome trace, include <dyn/chrome_trace.hpp>
// The core has no JSON library.
#include <dyn/dyn.hpp>

std::string use(const dyn::profiler& profile) {
#ifdef DYN_TEST_CONTROL
  return profile.table();
#else
  return profile.chrome_trace();
#endif
}
