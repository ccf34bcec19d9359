#pragma once

#include "kernel.h"

namespace torchsal {
namespace {

// Makes the three contiguous, and returns whether `frames` is bytes.
bool check_upsampling(Tensor& values, Tensor& guide, Tensor& frames) {
  values = checked("values", values, {kAny, kAny, kAny});
  guide = checked("guide", guide, {values.size(0), 3, values.size(1), values.size(2)}, values);
  const bool bytes = frames.scalar_type() == ScalarType::Byte;
  frames = checked("frames", frames, {values.size(0), 3, kAny, kAny}, bytes ? ScalarType::Byte : values.scalar_type(),
                   values);
  TS_REQUIRE(values.size(1) > 0 && values.size(2) > 0, "values must have pixels, got ", describe(values.sizes()));
  return bytes;
}

Tensor upsample(Tensor values, Tensor guide, Tensor frames, double tolerance) {
  const Launcher launch(values);
  const bool bytes = check_upsampling(values, guide, frames);
  const Tensor out = empty(values, {frames.size(0), frames.size(2), frames.size(3)});
  with_real(values, [&](auto zero) {
    using T = decltype(zero);
    const auto run = [&](auto pixel, T gain) {
      using In = decltype(pixel);
      launch.pixels(out.size(0), out.size(1), strips(out.size(2)), 0,
                    BlendNeighbours<In, T>{planes<const T>(values), planes<const T>(guide), planes<const In>(frames),
                                           planes<T>(out), gain, T(tolerance)});
    };
    bytes ? run(uint8_t{}, T(1) / 255) : run(zero, 1);
  });
  return out;
}

// Returns the gradients of the three tensors. That of bytes has no channels.
std::tuple<Tensor, Tensor, Tensor> upsample_backward(Tensor values, Tensor guide, Tensor frames, double tolerance,
                                                     Tensor gradient) {
  const Launcher launch(values);
  const bool bytes = check_upsampling(values, guide, frames);
  const int64_t count = frames.size(0), height = frames.size(2), width = frames.size(3);
  gradient = checked("gradient", gradient, {count, height, width}, values);
  const Tensor by_values = empty(values, shape_of(values)), by_guide = empty(values, shape_of(guide));
  const Tensor by_frames = empty(values, {count, bytes ? 0 : 3, height, width}),
               blends = empty(values, {count, 2, height, width});
  with_real(values, [&](auto zero) {
    using T = decltype(zero);
    const auto run = [&](auto pixel, T gain) {
      using In = decltype(pixel);
      const UpsampleAdjoint<In, T> in{planes<const T>(values),
                                      planes<const T>(guide),
                                      planes<const In>(frames),
                                      planes<T>(blends),
                                      gain,
                                      T(tolerance)};
      launch.pixels(count, height, width, 0,
                    LargeGradients<In, T>{in, planes<const T>(gradient), planes<T>(by_frames)});
      launch.pixels(count, values.size(1), values.size(2), 0,
                    SmallGradients<In, T>{in, planes<T>(by_values), planes<T>(by_guide)});
    };
    bytes ? run(uint8_t{}, T(1) / 255) : run(zero, 1);
  });
  return {by_values, by_guide, by_frames};
}

}  // namespace
}  // namespace torchsal
