// Gives a program the devices whose headers are installed. It links no vendor's library.
#if __has_include(<nvrtc.h>)
#include <dyn/cuda.hpp>
#endif
#if __has_include(<CL/cl.h>)
#include <dyn/opencl.hpp>
#endif
