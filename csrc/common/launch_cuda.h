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

// A block whose groups are its warps.
struct BlockTeam {
  static constexpr int lanes = kWarp;
  int lane, group, groups;
  TS_FN void sync() const { __syncthreads(); }
  TS_FN bool any(bool flag) const { return __syncthreads_or(flag); }
  TS_FN void lower(int* target, int value) const { atomicMin(target, value); }
  TS_FN void raise(int* target, int value) const { atomicMax(target, value); }
  template <class T> TS_FN T group_sum(T value) const {
    for (int step = kWarp / 2; step > 0; step /= 2) value += __shfl_xor_sync(0xffffffffu, value, step);
    return value;
  }
  template <class Body> TS_FN void pixels(int height, int width, int, const Body& body) const {
    for (int y = group; y < height; y += groups) {
      for (int x = lane; x < width; x += lanes) body.template at<true>(0, y, x);
    }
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

// `Device` holds the device guard and the stream, and starts a kernel. The including file defines it.
struct Launcher {
  Device device;

  explicit Launcher(const Tensor& tensor) : device(tensor) {}

  static unsigned blocks(int64_t count) { return std::min(count, Device::kMaxBlocks); }

  template <class Body> void items(int64_t count, const Body& body) const {
    if (count == 0) return;
    ++launches;
    device.start<false>(items_kernel<Body>, dim3(blocks((count + kBlock - 1) / kBlock)), kBlock, count, body);
  }

  template <class Body> void pixels(int64_t planes, int height, int width, int, const Body& body) const {
    const int64_t area = int64_t(height) * width;
    if (planes == 0 || area == 0) return;
    TS_REQUIRE(area <= INT_MAX, "a plane must have under 2^31 elements, got ", height, " x ", width);
    ++launches;
    device.start<false>(pixels_kernel<Body>, dim3((area + kBlock - 1) / kBlock, blocks(planes)), kBlock, planes,
                        unsigned(area), unsigned(width), body);
  }

  template <class Body> void groups(int64_t count, const Body& body) const {
    if (count == 0) return;
    ++launches;
    device.start<true>(groups_kernel<Body>, dim3(blocks((count + Device::kGroups - 1) / Device::kGroups)),
                       Device::kGroups * kWarp, count, body);
  }

  template <class Body> void teams(int64_t count, const Body& body) const {
    if (count == 0) return;
    ++launches;
    device.start<true>(teams_kernel<Body>, dim3(blocks(count)), Device::kTeam, count, body);
  }
};

}  // namespace
}  // namespace torchsal
