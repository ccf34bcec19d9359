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

// A GPU takes both axes in one launch if a row fits its shared memory. Otherwise each axis has a pass of its own.
template <class In, class T> void filter(const Launcher& launch, const Tensor& image, const Tensor& out,
                                         const TriangleTaps<T>& down, const TriangleTaps<T>& across) {
  const T gain = std::is_same_v<In, uint8_t> ? T(1) / 255 : T(1);
  const int64_t count = image.size(0) * image.size(1);
  const int height = down.target, width = across.target;
  const Planes<const In> source = planes<const In>(image);
  if constexpr (!kOnGpu) {
    using Band = ResizeBand<In, T>;
    launch.blocks((count * height + Band::kRows - 1) / Band::kRows, 1, Band::scratch_bytes(source.width),
                  Band{source, planes<T>(out), count * height, down, across, gain});
  } else if (const int64_t row_bytes = source.width * sizeof(Quad<T>); row_bytes <= Launcher::kSharedBytes) {
    launch.blocks((count + 3) / 4 * height, std::max(source.width, width), row_bytes,
                  ResizeBoth<In, T>{source, planes<T>(out), count, down, across, gain});
  } else {
    const Tensor between = empty(out, {count, height, source.width});
    launch.pixels(count, height, source.width, 0, ResizeAxis<In, T>{source, planes<T>(between), down, true, gain});
    launch.pixels(count, height, width, 0,
                  ResizeAxis<T, T>{planes<const T>(between), planes<T>(out), across, false, T(1)});
  }
}

template <class In, class T>
void resize_into(const Launcher& launch, const Tensor& image, const Tensor& out, bool adjoint) {
  const Triangle<T> down(out, image.size(2), out.size(2), adjoint), across(out, image.size(3), out.size(3), adjoint);
  launch.items(out.size(2) + out.size(3), BothTaps<T>{down.filter, across.filter});
  filter<In, T>(launch, image, out, down.filter, across.filter);
}

Tensor filter_both_axes(Tensor image, int64_t height, int64_t width, bool adjoint) {
  const Launcher launch(image);
  image = checked("image", image, {kAny, kAny, kAny, kAny});
  TS_REQUIRE(std::min({height, width, image.size(2), image.size(3)}) > 0 && std::max(height, width) < INT_MAX / 2,
             "cannot resize ", describe(image.sizes()), " to ", height, " x ", width);
  const bool bytes = image.scalar_type() == ScalarType::Byte;
  const Tensor out =
      empty(image, {image.size(0), image.size(1), height, width}, bytes ? ScalarType::Float : image.scalar_type());
  if (bytes) {
    resize_into<uint8_t, float>(launch, image, out, adjoint);
  } else {
    with_real(out, [&](auto zero) { resize_into<decltype(zero), decltype(zero)>(launch, image, out, adjoint); });
  }
  return out;
}

Tensor resize(Tensor image, int64_t height, int64_t width) { return filter_both_axes(image, height, width, false); }

// A triangle is symmetric, so the transpose is a resize to the input's size, whose weights are scaled otherwise.
Tensor resize_backward(Tensor image, int64_t height, int64_t width) {
  return filter_both_axes(image, height, width, true);
}

}  // namespace
}  // namespace torchsal
