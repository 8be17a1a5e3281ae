// Gives a program's --device the devices whose headers are installed. It links no vendor's library.
#if __has_include(<CL/cl.h>)
#include <dyn/opencl.hpp>
#endif
