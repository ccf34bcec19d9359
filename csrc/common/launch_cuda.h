// Runs kernel bodies as CUDA kernels on torch's current stream.
#pragma once

#include <algorithm>

#include "body.h"
#include "tensors.h"

namespace torchsal {
namespace {

constexpr int kBlock = 256, kWarp = 32;

// Asking for just two blocks a multiprocessor lets the compiler use registers where it would otherwise spill.
template <class Body> __global__ void __launch_bounds__(kBlock, 2) items_kernel(int64_t count, Body body) {
  const int64_t step = int64_t(gridDim.x) * blockDim.x;
  for (int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x; i < count; i += step) body(i);
}

// Planes lie along the grid's y, so that finding a pixel takes one 32-bit division.
template <class Body> __global__ void __launch_bounds__(kBlock, 2)
    pixels_kernel(int64_t planes, unsigned area, unsigned width, Body body) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= area) return;
  for (int64_t plane = blockIdx.y; plane < planes; plane += gridDim.y)
    body.template at<true>(plane, i / width, i % width);
}

template <class Word> TS_FN Word warp_min(Word value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
  for (int step = kWarp / 2; step > 0; step /= 2) value = lesser(value, __shfl_xor_sync(0xffffffffu, value, step));
  return value;
#else
  return __reduce_min_sync(0xffffffffu, value);
#endif
}

// A warp reduces 32 bits at a time: the key's high word, then its low word, then the rank.
TS_FN Ranked warp_least(Ranked own) {
  const int high = warp_min(int(own.key >> 32));
  const unsigned low = warp_min(int(own.key >> 32) == high ? unsigned(own.key) : UINT_MAX);
  const int64_t key = int64_t(uint64_t(high) << 32 | low);
  return {key, warp_min(own.key == key ? own.rank : INT_MAX)};
}

// A block whose groups are its warps.
struct BlockTeam {
  static constexpr int lanes = kWarp;
  int lane, group, groups;
  int turn = 0;  // Of the two mailboxes of `least`.
  TS_FN int thread() const { return threadIdx.x; }
  TS_FN int threads() const { return blockDim.x; }
  TS_FN void sync() const { __syncthreads(); }
  TS_FN bool any(bool flag) const { return __syncthreads_or(flag); }
  TS_FN void lower(int* target, int value) const { atomicMin(target, value); }
  TS_FN void raise(int* target, int value) const { atomicMax(target, value); }
  TS_FN void add(int* target, int value) const { atomicAdd(target, value); }
  template <class T> TS_FN T group_sum(T value) const {
    for (int step = kWarp / 2; step > 0; step /= 2) value += __shfl_xor_sync(0xffffffffu, value, step);
    return value;
  }

  // It is a barrier too. Calls take turns between two mailboxes, so that one barrier each is enough.
  TS_FN Ranked least(Ranked own) {
    __shared__ int64_t keys[2][kWarp];
    __shared__ int ranks[2][kWarp];
    own = warp_least(own), turn ^= 1;
    if (lane == 0) keys[turn][group] = own.key, ranks[turn][group] = own.rank;
    sync();
    return groups == 1 ? own : warp_least(lane < groups ? Ranked{keys[turn][lane], ranks[turn][lane]} : Ranked{});
  }
};

// A body may use `lane`, `lanes` and `group_sum` of its group, and no barrier.
template <class Body> __global__ void __launch_bounds__(Device::kGroups* kWarp, 2)
    groups_kernel(int64_t count, Body body) {
  const BlockTeam group{int(threadIdx.x % kWarp), int(threadIdx.x / kWarp), Device::kGroups};
  const int64_t step = int64_t(gridDim.x) * Device::kGroups;
  for (int64_t i = int64_t(blockIdx.x) * Device::kGroups + group.group; i < count; i += step) body.run(i, group);
}

template <class Body> __global__ void __launch_bounds__(Device::kTeam) teams_kernel(int64_t count, Body body) {
  const BlockTeam team{int(threadIdx.x % kWarp), int(threadIdx.x / kWarp), int(blockDim.x / kWarp)};
  for (int64_t i = blockIdx.x; i < count; i += gridDim.x) body.run(i, team);
}

// Registers are allotted so that `kResident` blocks fit a multiprocessor. With no such number, the compiler spills.
template <class Body> __global__ void __launch_bounds__(Body::kThreads, Body::kResident)
    blocks_kernel(int64_t count, Body body) {
  const BlockTeam team{int(threadIdx.x % kWarp), int(threadIdx.x / kWarp), int(blockDim.x / kWarp)};
  for (int64_t i = blockIdx.x; i < count; i += gridDim.x) {
    body.run(i, team, Device::shared_memory());
    team.sync();  // The next item uses the same memory.
  }
}

// `Device` holds the device guard and the stream, and starts a kernel. The including file defines it.
struct Launcher {
  static constexpr int64_t kSharedBytes = Device::kSharedBytes;
  Device device;

  explicit Launcher(const Tensor& tensor) : device(tensor) {}

  static unsigned grid_size(int64_t count) { return std::min(count, Device::kMaxBlocks); }

  template <class Body> void items(int64_t count, const Body& body) const {
    if (count == 0) return;
    ++launches;
    device.start<false>(items_kernel<Body>, dim3(grid_size((count + kBlock - 1) / kBlock)), kBlock, 0, count, body);
  }

  template <class Body> void pixels(int64_t planes, int height, int width, int, const Body& body) const {
    const int64_t area = int64_t(height) * width;
    if (planes == 0 || area == 0) return;
    TS_REQUIRE(area <= INT_MAX, "a plane must have under 2^31 elements, got ", height, " x ", width);
    ++launches;
    device.start<false>(pixels_kernel<Body>, dim3((area + kBlock - 1) / kBlock, grid_size(planes)), kBlock, 0, planes,
                        unsigned(area), unsigned(width), body);
  }

  template <class Body> void groups(int64_t count, const Body& body) const {
    if (count == 0) return;
    ++launches;
    device.start<true>(groups_kernel<Body>, dim3(grid_size((count + Device::kGroups - 1) / Device::kGroups)),
                       Device::kGroups * kWarp, 0, count, body);
  }

  template <class Body> void teams(int64_t count, const Body& body) const {
    if (count == 0) return;
    ++launches;
    device.start<true>(teams_kernel<Body>, dim3(grid_size(count)), Device::kTeam, 0, count, body);
  }

  // A block has whole warps, as near to `threads` as the body allows, and `bytes` of shared memory.
  template <class Body> void blocks(int64_t count, int64_t threads, int64_t bytes, const Body& body) const {
    if (count == 0) return;
    ++launches;
    const int warps =
        std::clamp<int64_t>((threads + kWarp - 1) / kWarp, 1, std::min(Body::kThreads, Device::kTeam) / kWarp);
    device.start<true>(blocks_kernel<Body>, dim3(grid_size(count)), warps * kWarp, bytes, count, body);
  }
};

}  // namespace
}  // namespace torchsal
