// Moving values between the lanes of vectors, which is several times faster on the CPU than gathering them one by one.
#pragma once

#include "body.h"

namespace torchsal {
namespace {

// Returns the lanes of `values` that `indices` name. A single value is its own only lane.
template <int Count, class V, class Ints> TS_FN V permuted(V values, Ints indices) {
  if constexpr (Count == 1) {
    return values;
  } else {
#if !defined(__CUDACC__) && !defined(__clang__)
    if constexpr (sizeof(V) == sizeof(Ints)) return __builtin_shuffle(values, indices);
#endif
    V picked;
    TS_UNROLL for (int i = 0; i < Count; ++i) picked[i] = values[indices[i]];
    return picked;
  }
}

// Returns the lanes `I` of `a` and `b`, whose lanes are numbered on from those of `a`.
template <int... I, class V> TS_FN V mixed(V a, V b) {
#if !defined(__CUDACC__) && __has_builtin(__builtin_shufflevector)
  return __builtin_shufflevector(a, b, I...);
#else
  constexpr int kCount = sizeof...(I);
  return V{(I < kCount ? a[I % kCount] : b[I % kCount])...};
#endif
}

// Transposes eight vectors of eight lanes: by single lanes, then by pairs, then by halves.
template <class V> TS_FN void transpose(V (&rows)[8]) {
  V pairs[8], quads[8];
  TS_UNROLL for (int i = 0; i < 8; i += 2) {
    pairs[i] = mixed<0, 8, 1, 9, 4, 12, 5, 13>(rows[i], rows[i + 1]);
    pairs[i + 1] = mixed<2, 10, 3, 11, 6, 14, 7, 15>(rows[i], rows[i + 1]);
  }
  TS_UNROLL for (int i = 0; i < 4; ++i) {
    const int first = i / 2 * 4 + i % 2;
    quads[2 * i] = mixed<0, 1, 8, 9, 4, 5, 12, 13>(pairs[first], pairs[first + 2]);
    quads[2 * i + 1] = mixed<2, 3, 10, 11, 6, 7, 14, 15>(pairs[first], pairs[first + 2]);
  }
  TS_UNROLL for (int i = 0; i < 4; ++i) {
    rows[i] = mixed<0, 1, 2, 3, 8, 9, 10, 11>(quads[i], quads[i + 4]);
    rows[i + 4] = mixed<4, 5, 6, 7, 12, 13, 14, 15>(quads[i], quads[i + 4]);
  }
}

}  // namespace
}  // namespace torchsal
