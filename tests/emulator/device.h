// The CUDA launcher's `Device`, on the emulator.
#pragma once

#define TS_EMULATE_CUDA
#include "cuda_on_threads.h"

#include "../../csrc/common/tensors.h"

namespace torchsal {
namespace {

// Small limits make even small inputs take several turns of each grid-stride loop.
struct Device {
  static constexpr int kTeam = 64, kGroups = 2;
  static constexpr int64_t kMaxBlocks = 2, kSharedBytes = 3000;

  explicit Device(const Tensor&) {}

  static char* shared_memory() { return block->memory; }

  template <bool Cooperative, class... Args>
  void start(void (*kernel)(Args...), dim3 grid, int threads, size_t shared_bytes, Args... args) const {
    emulate<Cooperative>(grid, threads, [&] { kernel(args...); }, shared_bytes);
  }
};

}  // namespace
}  // namespace torchsal

#include "../../csrc/common/launch_cuda.h"
