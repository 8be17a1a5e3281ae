// Adds the OpenCL devices to each test program that links it.
#include <dyn/opencl.hpp>
