// The arguments that the two flow operators share.
#pragma once

#include "sampling.h"
#include "tensors.h"

namespace torchsal {
namespace {

struct FramePair {
  Tensor first, second, flow;
  int64_t frames;
  int height, width;

  FramePair(const Tensor& a, const Tensor& b, const Tensor& motion)
      : first(aligned(checked("first", a, {kAny, kAny, kAny, 4}))),
        frames(a.size(0)),
        height(a.size(1)),
        width(a.size(2)) {
    second = aligned(checked("second", b, {frames, height, width, 4}, a));
    flow = checked("flow", motion, {frames, 2, height, width}, a);
    TS_REQUIRE(height > 1 && width > 1, "frames must be at least 2 x 2, got ", describe(a.sizes()));
    TS_REQUIRE(int64_t(height) * width <= INT_MAX / 8, "frames must have under 2^28 pixels, got ", describe(a.sizes()));
  }

  // A view can start in the middle of a vector, which a GPU cannot load.
  static Tensor aligned(const Tensor& tensor) {
    return reinterpret_cast<uintptr_t>(tensor.data_ptr()) % 16 ? torch::stable::clone(tensor) : tensor;
  }

  Tensor scratch(int64_t channels) const { return empty(flow, {frames, channels, height, width}); }

  template <class T> QuadImage<T> image(const Tensor& tensor) const { return {data<T>(tensor), height, width}; }
};

}  // namespace
}  // namespace torchsal
