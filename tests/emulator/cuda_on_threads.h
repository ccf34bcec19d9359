// Just enough of CUDA to run the kernels in csrc/ on the CPU. Blocks run one after another. The threads of a block
// that synchronises are real threads, so that ThreadSanitizer sees a missing barrier; the others run last to first,
// so that a kernel which relies on their order gives a wrong answer.
#pragma once

#include <algorithm>
#include <atomic>
#include <barrier>
#include <deque>
#include <thread>
#include <vector>

#define __global__
#define __shared__ static
#define __launch_bounds__(...)

namespace {

struct dim3 {
  unsigned x, y;
  dim3(unsigned across = 1, unsigned down = 1) : x(across), y(down) {}
};

thread_local dim3 threadIdx;
thread_local int turn = 0;
dim3 blockIdx, blockDim, gridDim;

struct Block {
  static constexpr std::align_val_t kAlignment{32};  // That of four doubles as one vector.
  std::barrier<> all;
  std::deque<std::barrier<>> warps;
  std::vector<double> mail, boxes[2];
  char* memory;  // Shared memory starts as NaN, so that a read before any write spoils the result.

  Block(int threads, size_t bytes)
      : all(threads), mail(threads), boxes{mail, mail}, memory(new (kAlignment) char[bytes]) {
    std::fill_n(memory, bytes, char(0xff));
    for (int t = 0; t < threads; t += 32) warps.emplace_back(32);
  }
  ~Block() { operator delete[](memory, kAlignment); }
}* block;

void __syncthreads() { block->all.arrive_and_wait(); }

int __syncthreads_or(bool flag) {
  block->mail[threadIdx.x] = flag;
  __syncthreads();
  bool any = false;
  for (const double vote : block->mail) any |= vote != 0;
  __syncthreads();
  return any;
}

// Exchanges take turns between two boxes, so that one barrier each is enough.
const double* warp_values(double own) {
  std::vector<double>& box = block->boxes[turn ^= 1];
  box[threadIdx.x] = own;
  block->warps[threadIdx.x / 32].arrive_and_wait();
  return &box[threadIdx.x / 32 * 32];
}

template <class T> T __shfl_sync(unsigned, T value, int lane) { return T(warp_values(value)[lane]); }

template <class T> T __reduce_min_sync(unsigned, T value) {
  const double* values = warp_values(value);
  return T(*std::min_element(values, values + 32));
}

template <class T> T __shfl_xor_sync(unsigned mask, T value, int step) {
  return __shfl_sync(mask, value, threadIdx.x % 32 ^ step);
}

template <class Better> void improve(int* target, int value, Better better) {
  const std::atomic_ref<int> shared(*target);
  int seen = shared.load(std::memory_order_relaxed);
  while (better(value, seen) && !shared.compare_exchange_weak(seen, value, std::memory_order_relaxed)) {
  }
}

void atomicMin(int* target, int value) { improve(target, value, std::less<>()); }
void atomicAdd(int* target, int value) { std::atomic_ref<int>(*target) += value; }
void atomicMax(int* target, int value) { improve(target, value, std::greater<>()); }

template <bool Cooperative, class Kernel>
void emulate(dim3 grid, int threads, const Kernel& kernel, size_t shared_bytes = 0) {
  gridDim = grid, blockDim = dim3(threads);
  for (unsigned index = grid.x * grid.y; index-- > 0;) {
    blockIdx = dim3(index % grid.x, index / grid.x);
    if constexpr (Cooperative) {
      Block shared(threads, shared_bytes);
      block = &shared;
      std::vector<std::jthread> team;
      for (int t = 0; t < threads; ++t) team.emplace_back([&, t] { threadIdx = dim3(t), kernel(); });
    } else {
      for (int t = threads; t-- > 0;) threadIdx = dim3(t), kernel();
    }
  }
}

}  // namespace
