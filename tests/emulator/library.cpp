// Stands in for the CPU library, and runs the CUDA launcher and kernels on CPU tensors.
#include "device.h"

#include "../../csrc/operators.h"

STABLE_TORCH_LIBRARY(torchsal, m){TS_OPERATORS(TS_DEFINE)} STABLE_TORCH_LIBRARY_IMPL(torchsal, CPU, m) {
  TS_OPERATORS(TS_IMPLEMENT)
}
