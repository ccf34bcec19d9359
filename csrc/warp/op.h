#pragma once

#include "kernel.h"

namespace torchsal {
namespace {

template <bool Relative> Tensor sample_planes(const char* name, Tensor image, Tensor positions) {
  const Launcher launch(image);
  image = checked("image", image, {kAny, kAny, kAny, kAny});
  const int64_t frames = image.size(0), area = image.size(2) * image.size(3);
  positions =
      checked(name, positions, {frames, 2, Relative ? image.size(2) : kAny, Relative ? image.size(3) : kAny}, image);
  TS_REQUIRE(area > 0 && area <= INT_MAX, "image must have from 1 to 2^31 pixels, got ", describe(image.sizes()));
  const int channels = image.size(1), height = positions.size(2), width = positions.size(3);
  const Tensor out = empty(image, {frames, channels, height, width});
  with_real(image, [&](auto zero) {
    using T = decltype(zero);
    launch.pixels(
        frames, height, strips(width), 0,
        SamplePlanes<T, Relative>{planes<const T>(image), planes<const T>(positions), planes<T>(out), channels});
  });
  return out;
}

Tensor sample(Tensor image, Tensor positions) { return sample_planes<false>("positions", image, positions); }

Tensor warp(Tensor image, Tensor flow) { return sample_planes<true>("flow", image, flow); }

}  // namespace
}  // namespace torchsal
