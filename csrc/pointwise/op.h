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
