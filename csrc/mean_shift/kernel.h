// One step of each pixel's colour towards the densest cluster among its samples.
#pragma once

#include "../common/body.h"

namespace torchsal {
namespace {

template <class T> struct MeanShift {
  Planes<const T> samples, weights, start;
  Planes<T> out;
  int count;
  T falloff;  // On the sum of the three squared differences.

  template <bool Edge> TS_FN void at(int64_t item, int y, int strip) const {
    for_strip(strip, out.width, [&](auto run, int x) { shift<decltype(run)::value>(item, y, x); });
  }

  template <int Count> TS_FN void shift(int64_t item, int y, int x) const {
    const T *red = start.row(item * 3, y) + x, *green = start.row(item * 3 + 1, y) + x;
    const T* blue = start.row(item * 3 + 2, y) + x;
    T pull[3][Count], total[Count];
    TS_SIMD for (int i = 0; i < Count; ++i) pull[0][i] = pull[1][i] = pull[2][i] = 0, total[i] = T(1e-12);
    for (int64_t sample = item * count; sample < (item + 1) * count; ++sample) {
      const T *reds = samples.row(sample * 3, y) + x, *greens = samples.row(sample * 3 + 1, y) + x;
      const T *blues = samples.row(sample * 3 + 2, y) + x, *say = weights.row(sample, y) + x;
      TS_SIMD for (int i = 0; i < Count; ++i) {
        const T r = reds[i] - red[i], g = greens[i] - green[i], b = blues[i] - blue[i];
        const T apart = 1 + falloff * (r * r + g * g + b * b), weight = say[i] / (apart * apart);
        pull[0][i] += weight * r, pull[1][i] += weight * g, pull[2][i] += weight * b, total[i] += weight;
      }
    }
    TS_UNROLL for (int c = 0; c < 3; ++c) {
      const T* from = start.row(item * 3 + c, y) + x;
      T* to = out.row(item * 3 + c, y) + x;
      TS_SIMD for (int i = 0; i < Count; ++i) to[i] = from[i] + pull[c][i] / total[i];
    }
  }
};

}  // namespace
}  // namespace torchsal
