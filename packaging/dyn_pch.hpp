// The header for a build system to precompile. g++ warns about `#pragma once` in such a file, so it has none.
#include <dyn/dyn.hpp>
