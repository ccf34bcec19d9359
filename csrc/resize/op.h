#pragma once

#include "kernel.h"

namespace torchsal {
namespace {

template <class T> struct Triangle {
  Tensor first, weights;
  TriangleTaps<T> filter;

  Triangle(const Tensor& like, int source, int target, bool adjoint) {
    const int taps = std::min<int>(source, std::ceil(2 * TriangleTaps<T>::support(source, target)));
    first = empty(like, {target}, ScalarType::Int);
    weights = empty(like, {target, taps});
    filter = {data<int>(first), data<T>(weights), source, target, taps, adjoint};
  }
};

Tensor filter_both_axes(Tensor image, int64_t height, int64_t width, bool adjoint) {
  const Launcher launch(image);
  image = checked("image", image, {kAny, kAny, kAny, kAny});
  TS_REQUIRE(std::min({height, width, image.size(2), image.size(3)}) > 0 && std::max(height, width) < INT_MAX / 2,
             "cannot resize ", describe(image.sizes()), " to ", height, " x ", width);
  const bool bytes = image.scalar_type() == ScalarType::Byte;
  const int64_t count = image.size(0) * image.size(1);
  // The pass along rows is the slower, so it runs at the smaller of the two heights.
  const bool widen_first = !bytes && height > image.size(2);
  const Shape halfway = widen_first ? Shape{count, image.size(2), width} : Shape{count, height, image.size(3)};
  const Tensor between = empty(image, halfway, bytes ? ScalarType::Float : image.scalar_type());
  const Tensor out = empty(between, {image.size(0), image.size(1), height, width});
  with_real(out, [&](auto zero) {
    using T = decltype(zero);
    const Triangle<T> down(out, image.size(2), height, adjoint), across(out, image.size(3), width, adjoint);
    launch.items(height + width, BothTaps<T>{down.filter, across.filter});
    const auto rows = [&](auto pixel, const Tensor& from, const Tensor& to, T gain) {
      using In = decltype(pixel);
      const ResizeRows<In, T> body{planes<const In>(from), planes<T>(to), down.filter, gain};
      launch.pixels(count, height, strips(body.out.width), 0, body);
    };
    if (!widen_first) bytes ? rows(uint8_t{}, image, between, T(1) / 255) : rows(zero, image, between, 1);
    const ResizeColumns<T> columns{planes<const T>(widen_first ? image : between),
                                   planes<T>(widen_first ? between : out), across.filter};
    launch.pixels(count, columns.out.height, strips(width), 0, columns);
    if (widen_first) rows(zero, between, out, 1);
  });
  return out;
}

Tensor resize(Tensor image, int64_t height, int64_t width) { return filter_both_axes(image, height, width, false); }

// A triangle is symmetric, so the transpose is a resize to the input's size, whose weights are scaled otherwise.
Tensor resize_backward(Tensor image, int64_t height, int64_t width) {
  return filter_both_axes(image, height, width, true);
}

}  // namespace
}  // namespace torchsal
