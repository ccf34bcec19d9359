// The CPU library. It also defines the schemas, so it is loaded before the CUDA library.
#include "common/launch_cpu.h"
#include "operators.h"

STABLE_TORCH_LIBRARY(torchsal, m){TS_OPERATORS(TS_DEFINE)} STABLE_TORCH_LIBRARY_IMPL(torchsal, CPU, m) {
  TS_OPERATORS(TS_IMPLEMENT)
}

extern "C" __attribute__((visibility("default"))) int64_t torchsal_launches() { return torchsal::launches; }
