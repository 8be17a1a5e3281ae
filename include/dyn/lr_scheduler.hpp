// PyTorch's learning-rate schedules, in `dyn::optim`. It includes <dyn/dyn.hpp>.
#pragma once

#include <dyn/dyn.hpp>
#include <dyn/nn/schedules/combined.hpp>
#include <dyn/nn/schedules/cycles.hpp>
#include <dyn/nn/schedules/factors.hpp>
#include <dyn/nn/schedules/plateau.hpp>
