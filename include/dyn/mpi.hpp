// Training on several processes. It needs an MPI library, of which it uses only the C interface.
#pragma once

#include <dyn/dyn.hpp>
#include <dyn/mpi/data_parallel.hpp>
#include <dyn/mpi/environment.hpp>
