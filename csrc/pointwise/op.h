#pragma once

#include "kernel.h"

namespace torchsal {
namespace {

Tensor opponent(Tensor rgb) {
  const Launcher launch(rgb);
  rgb = checked("rgb", rgb, {kAny, 3, kAny, kAny});
  const Tensor out = empty(rgb, shape_of(rgb));
  with_real(rgb, [&](auto zero) {
    using T = decltype(zero);
    launch.pixels(out.size(0), out.size(2), out.size(3), 0, Opponent<T>{planes<const T>(rgb), planes<T>(out)});
  });
  return out;
}

Tensor inlier_terms(Tensor colours, Tensor expected, Tensor weights, double tolerance) {
  const Launcher launch(colours);
  colours = checked("colours", colours, {kAny, 3, kAny, kAny});
  const int64_t frames = colours.size(0), height = colours.size(2), width = colours.size(3);
  const bool one_pixel = expected.dim() == 4 && expected.size(2) == 1 && expected.size(3) == 1;
  expected = checked("expected", expected, {frames, 3, one_pixel ? 1 : height, one_pixel ? 1 : width}, colours);
  weights = checked("weights", weights, {frames, 1, height, width}, colours);
  const Tensor out = empty(colours, {frames, 4, height, width});
  with_real(colours, [&](auto zero) {
    using T = decltype(zero);
    launch.pixels(frames, height, width, 0,
                  InlierTerms<T>{planes<const T>(colours), planes<const T>(expected), planes<const T>(weights),
                                 planes<T>(out), T(1 / (3 * tolerance * tolerance))});
  });
  return out;
}

Tensor quadratic_image(Tensor fit, int64_t height, int64_t width) {
  const Launcher launch(fit);
  fit = checked("fit", fit, {kAny, 6, kAny});
  TS_REQUIRE(std::min(height, width) > 0 && std::max(height, width) < INT_MAX / 2, "cannot make an image of ", height,
             " x ", width);
  const Tensor out = empty(fit, {fit.size(0), fit.size(2), height, width});
  with_real(fit, [&](auto zero) {
    using T = decltype(zero);
    launch.pixels(out.size(0) * out.size(1), height, width, 0,
                  QuadraticImage<T>{data<T>(fit), planes<T>(out), int(fit.size(2))});
  });
  return out;
}

Tensor soft_scale(Tensor values, Tensor scales, Tensor offsets, double limit) {
  const Launcher launch(values);
  values = checked("values", values, {kAny, kAny, kAny});
  scales = checked("scales", scales, {values.size(1), 1}, values);
  offsets = checked("offsets", offsets, {values.size(1), 1}, values);
  const Tensor out = empty(values, shape_of(values));
  with_real(values, [&](auto zero) {
    using T = decltype(zero);
    launch.pixels(
        out.size(0), out.size(1), out.size(2), 0,
        SoftScale<T>{planes<const T>(values), planes<T>(out), data<T>(scales), data<T>(offsets), T(1 / limit)});
  });
  return out;
}

}  // namespace
}  // namespace torchsal
