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

// `expected` has the size of `colours`, or one pixel.
template <class T> struct InlierTerms {
  Planes<const T> colours, expected, weights;
  Planes<T> out;
  T per_tolerance;  // One over three times its square.

  template <bool Edge> TS_FN void at(int64_t frame, int y, int x) const {
    T squares = 0;
    TS_UNROLL for (int c = 0; c < 3; ++c) {
      const T* row = expected.clamped_row(frame * 3 + c, y);
      const T error = colours.row(frame * 3 + c, y)[x] - row[lesser(x, expected.width - 1)];
      squares += error * error;
    }
    const T spread = 1 + squares * per_tolerance, weight = weights.row(frame, y)[x] / (spread * spread);
    TS_UNROLL for (int c = 0; c < 3; ++c) out.row(frame * 4 + c, y)[x] = colours.row(frame * 3 + c, y)[x] * weight;
    out.row(frame * 4 + 3, y)[x] = weight;
  }
};

// `fit` has the six terms of each channel, as `fit_quadratic` gives them. Places run from -1 to 1 across the image.
template <class T> struct QuadraticImage {
  const T* fit;
  Planes<T> out;
  int channels;

  template <bool Edge> TS_FN void at(int64_t plane, int y, int x) const {
    const T* terms = fit + plane / channels * 6 * channels + plane % channels;
    const auto term = [&](int k) { return terms[int64_t(k) * channels]; };
    const T u = T(2 * x + 1 - out.width) / T(out.width), v = T(2 * y + 1 - out.height) / T(out.height);
    out.row(plane, y)[x] = term(0) + v * (term(2) + v * term(5)) + u * (term(1) + u * term(3) + v * term(4));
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
