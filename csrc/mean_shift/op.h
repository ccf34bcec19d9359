#pragma once

#include "kernel.h"

namespace torchsal {
namespace {

Tensor mean_shift(Tensor samples, Tensor weights, Tensor start, double tolerance) {
  const Launcher launch(samples);
  samples = checked("samples", samples, {kAny, kAny, 3, kAny, kAny});
  const int64_t items = samples.size(0), count = samples.size(1), height = samples.size(3), width = samples.size(4);
  weights = checked("weights", weights, {items, count, 1, height, width}, samples);
  start = checked("start", start, {items, 3, height, width}, samples);
  const Tensor out = empty(samples, {items, 3, height, width});
  with_real(samples, [&](auto zero) {
    using T = decltype(zero);
    launch.pixels(items, height, strips(width), 0,
                  MeanShift<T>{planes<const T>(samples), planes<const T>(weights), planes<const T>(start),
                               planes<T>(out), int(count), T(1 / (3 * tolerance * tolerance))});
  });
  return out;
}

}  // namespace
}  // namespace torchsal
