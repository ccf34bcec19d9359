// Chains of elementwise steps, each in one pass.
#pragma once

#include "../common/body.h"

namespace torchsal {
namespace {

// The steps round as torch's do, so that superpixels do not depend on which of the two ran.
template <class T> struct Opponent {
  Planes<const T> rgb;
  Planes<T> out;

  template <bool Edge> TS_FN void at(int64_t frame, int y, int x) const {
    const T red = rgb.row(frame * 3, y)[x], green = rgb.row(frame * 3 + 1, y)[x], blue = rgb.row(frame * 3 + 2, y)[x];
    const T grey = std::fma(T(0.114), blue, std::fma(T(0.587), green, T(0.299) * red));
    out.row(frame * 3, y)[x] = grey;
    out.row(frame * 3 + 1, y)[x] = red - green;
    out.row(frame * 3 + 2, y)[x] = grey - blue;
  }
};

// A channel is a row of its plane.
template <class T> struct SoftScale {
  Planes<const T> values;
  Planes<T> out;
  const T *scales, *offsets;
  T per_limit;

  template <bool Edge> TS_FN void at(int64_t plane, int channel, int x) const {
    const T scaled = values.row(plane, channel)[x] * scales[channel] + offsets[channel];
    out.row(plane, channel)[x] = scaled / (1 + std::fabs(scaled) * per_limit);
  }
};

}  // namespace
}  // namespace torchsal
