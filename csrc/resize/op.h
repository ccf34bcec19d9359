#pragma once

#include "kernel.h"

namespace torchsal {
namespace {

template <class T> struct Triangle {
  Tensor first, weights;
  TriangleTaps<T> filter;

  Triangle(const Launcher& launch, const Tensor& like, int source, int target) {
    const int taps = std::min<int>(source, std::ceil(2 * std::max(1.0, double(source) / target)));
    first = empty(like, {target}, ScalarType::Int);
    weights = empty(like, {target, taps});
    filter = {data<int>(first), data<T>(weights), source, target, taps};
    launch.items(target, filter);
  }
};

Tensor resize(Tensor image, int64_t height, int64_t width) {
  const Launcher launch(image);
  image = checked("image", image, {kAny, kAny, kAny, kAny});
  TS_REQUIRE(std::min({height, width, image.size(2), image.size(3)}) > 0 && std::max(height, width) < INT_MAX / 2,
             "cannot resize ", describe(image.sizes()), " to ", height, " x ", width);
  const bool bytes = image.scalar_type() == ScalarType::Byte;
  const int64_t count = image.size(0) * image.size(1);
  const Tensor rows = empty(image, {count, height, image.size(3)}, bytes ? ScalarType::Float : image.scalar_type());
  const Tensor out = empty(rows, {image.size(0), image.size(1), height, width});
  with_real(out, [&](auto zero) {
    using T = decltype(zero);
    const Triangle<T> down(launch, out, image.size(2), height), across(launch, out, image.size(3), width);
    const int spans = strips(image.size(3));
    if (bytes) {
      launch.pixels(count, height, spans, 0,
                    ResizeRows<uint8_t, T>{planes<const uint8_t>(image), planes<T>(rows), down.filter, T(1) / 255});
    } else {
      launch.pixels(count, height, spans, 0, ResizeRows<T, T>{planes<const T>(image), planes<T>(rows), down.filter, 1});
    }
    const auto finish = [&](auto taps) {
      launch.pixels(count, height, width, 0,
                    ResizeColumns<T, decltype(taps)::value>{planes<const T>(rows), planes<T>(out), across.filter});
    };
    across.filter.taps == 4 ? finish(Width<4>{}) : finish(Width<0>{});
  });
  return out;
}

}  // namespace
}  // namespace torchsal
