// Resizing with a triangle filter, as torch's antialiased bilinear mode, one axis at a time.
#pragma once

#include "../common/body.h"

namespace torchsal {
namespace {

// For each output position, the first source position and the weights of `taps` positions from there. The
// weights of one tap lie side by side.
template <class T> struct TriangleTaps {
  int* first;
  T* weights;
  int source, target, taps;

  TS_FN void operator()(int64_t i) const {
    const double scale = double(source) / target, support = greater(scale, 1.0), centre = scale * (i + 0.5);
    const int start = clamped(int(centre - support + 0.5), 0, source - taps);
    const auto weight = [&](int k) { return greater(1 - std::fabs(start + k + 0.5 - centre) / support, 0.0); };
    double total = 0;
    for (int k = 0; k < taps; ++k) total += weight(k);
    for (int k = 0; k < taps; ++k) weights[int64_t(k) * target + i] = T(weight(k) / total);
    first[i] = start;
  }
};

// One call sums a strip of columns, so that the loop over the strip vectorises whatever the number of taps.
template <class In, class T> struct ResizeRows {
  Planes<const In> image;
  Planes<T> out;
  TriangleTaps<T> filter;
  T gain;

  template <bool Edge> TS_FN void at(int64_t plane, int y, int strip) const {
    for_strip(strip, out.width, [&](auto run, int x) { sum<decltype(run)::value>(plane, y, x); });
  }

  template <int Count> TS_FN void sum(int64_t plane, int y, int x) const {
    T total[Count] = {};
    for (int k = 0; k < filter.taps; ++k) {
      const In* source = image.row(plane, filter.first[y] + k) + x;
      const T weight = filter.weights[int64_t(k) * filter.target + y];
      TS_SIMD for (int i = 0; i < Count; ++i) total[i] += weight * T(source[i]);
    }
    TS_SIMD for (int i = 0; i < Count; ++i) out.row(plane, y)[x + i] = gain * total[i];
  }
};

template <class T> struct ResizeColumns {
  Planes<const T> image;
  Planes<T> out;
  TriangleTaps<T> filter;

  template <bool Edge> TS_FN void at(int64_t plane, int y, int strip) const {
    for_strip(strip, out.width, [&](auto run, int x) { sum<decltype(run)::value>(plane, y, x); });
  }

  template <int Count> TS_FN void sum(int64_t plane, int y, int x) const {
    const int* first = filter.first + x;
    int irregular = 0;  // A halving reads every second column, and needs no gathering.
    TS_SIMD_SUM(irregular) for (int i = 0; i < Count; ++i) irregular += first[i] != first[0] + 2 * i;
    T total[Count] = {};
    for (int k = 0; k < filter.taps; ++k) {
      const T *source = image.row(plane, y) + k, *weights = filter.weights + int64_t(k) * filter.target + x;
      if (irregular == 0) {
        const T* run = source + first[0];
        TS_SIMD for (int i = 0; i < Count; ++i) total[i] += weights[i] * run[2 * i];
      } else {
        TS_SIMD for (int i = 0; i < Count; ++i) total[i] += weights[i] * source[first[i]];
      }
    }
    TS_SIMD for (int i = 0; i < Count; ++i) out.row(plane, y)[x + i] = total[i];
  }
};

}  // namespace
}  // namespace torchsal
