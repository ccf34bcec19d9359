// Euclidean distances, rounded off near zero: between two sets of points, and along the links of a graph.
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

template <class T> struct LinkDistances {
  Planes<const T> points;       // (points, features)
  Planes<const int64_t> links;  // (points, links)
  Planes<T> out;

  // A link out of range goes to the nearest point in range.
  template <bool Edge> TS_FN void at(int64_t item, int y, int x) const {
    const int linked = int(clamped<int64_t>(links.row(item, y)[x], 0, points.height - 1));
    const T *own = points.row(item, y), *other = points.row(item, linked);
    T squares = 0;
    TS_SIMD_SUM(squares) for (int f = 0; f < points.width; ++f) squares += (own[f] - other[f]) * (own[f] - other[f]);
    out.row(item, y)[x] = std::sqrt(squares + T(1e-10));
  }
};

}  // namespace
}  // namespace torchsal
