// Euclidean distances between two sets of points, rounded off near zero.
#pragma once

#include "../common/body.h"

namespace torchsal {
namespace {

template <class T> struct Transpose {
  Planes<const T> in;
  Planes<T> out;
  template <bool Edge> TS_FN void at(int64_t item, int y, int x) const { out.row(item, y)[x] = in.row(item, x)[y]; }
};

template <class T> struct PairDistances {
  Planes<const T> first, second;  // (points, features) and (features, points)
  Planes<T> out;

  template <bool Edge> TS_FN void at(int64_t item, int y, int strip) const {
    for_strip(strip, out.width, [&](auto run, int x) { measure<decltype(run)::value>(item, y, x); });
  }

  template <int Count> TS_FN void measure(int64_t item, int y, int x) const {
    T squares[Count] = {};
    for (int f = 0; f < first.width; ++f) {
      const T own = first.row(item, y)[f], *others = second.row(item, f) + x;
      TS_SIMD for (int i = 0; i < Count; ++i) squares[i] += (own - others[i]) * (own - others[i]);
    }
    T* result = out.row(item, y) + x;
    TS_SIMD for (int i = 0; i < Count; ++i) result[i] = std::sqrt(squares[i] + T(1e-4));
  }
};

}  // namespace
}  // namespace torchsal
