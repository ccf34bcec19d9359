#pragma once

#include "kernel.h"

namespace torchsal {
namespace {

Tensor upsample(Tensor values, Tensor guide, Tensor frames, double tolerance) {
  const Launcher launch(values);
  values = checked("values", values, {kAny, kAny, kAny});
  guide = checked("guide", guide, {values.size(0), 3, values.size(1), values.size(2)}, values);
  const bool bytes = frames.scalar_type() == ScalarType::Byte;
  frames = checked("frames", frames, {values.size(0), 3, kAny, kAny}, bytes ? ScalarType::Byte : values.scalar_type(),
                   values);
  TS_REQUIRE(values.size(1) > 0 && values.size(2) > 0, "values must have pixels, got ", describe(values.sizes()));
  const Tensor out = empty(values, {frames.size(0), frames.size(2), frames.size(3)});
  const Tensor taps = empty(values, {frames.size(0), 8, values.size(1), frames.size(3)});
  with_real(values, [&](auto zero) {
    using T = decltype(zero);
    launch.pixels(out.size(0), values.size(1), out.size(2), 0,
                  WidenTaps<T>{planes<const T>(values), planes<const T>(guide), planes<T>(taps)});
    const auto run = [&](auto pixel, T gain) {
      using In = decltype(pixel);
      launch.pixels(out.size(0), out.size(1), strips(out.size(2)), 0,
                    BlendTaps<In, T>{planes<const T>(taps), planes<const In>(frames), planes<T>(out),
                                     int(values.size(2)), gain, T(tolerance)});
    };
    bytes ? run(uint8_t{}, T(1) / 255) : run(zero, 1);
  });
  return out;
}

}  // namespace
}  // namespace torchsal
