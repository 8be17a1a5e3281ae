// The headers that are parsed once for all of the runner's sources.
#include <doctest/doctest.h>

#include <dyn/dyn.hpp>
