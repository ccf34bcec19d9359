// A wave is a run of neighbouring elements of a row that exchange values: a vector on the CPU, a warp on a GPU.
// Elements past the row's end are read as zero, and not written.
#pragma once

#include <utility>

#include "shuffles.h"

namespace torchsal {
namespace {

#if defined(__CUDACC__) || defined(TS_EMULATE_CUDA)
template <class T> struct Wave {
  static constexpr int kSize = 32;
  using Values = T;
  int lane;

  TS_FN T read(const T* row, int x, int width) const { return x + lane < width ? row[x + lane] : T(0); }
  TS_FN void write(T* row, int x, int width, T value) const {
    if (x + lane < width) row[x + lane] = value;
  }
  template <int Lane> TS_FN T of_lane(T value) const { return __shfl_sync(0xffffffffu, value, Lane); }

  // Each lane gets the value from `Step` lanes before it, or `fill` if there is none.
  template <int Step> TS_FN T shifted(T value, T fill) const {
    const T other = __shfl_sync(0xffffffffu, value, (lane - Step) & (kSize - 1));
    return unsigned(lane - Step) < kSize ? other : fill;
  }
};
#else
template <class T> struct Wave {
  static constexpr int kSize = kVector;
  using Values = Lanes<T, kSize>;
  int lane;

  TS_FN Values read(const T* row, int x, int width) const {
    if (x + kSize <= width) return load<Values>(row + x);
    Values values = {};
    for (int i = 0; x + i < width; ++i) values[i] = row[x + i];
    return values;
  }
  TS_FN void write(T* row, int x, int width, Values values) const {
    if (x + kSize <= width) return store(row + x, values);
    for (int i = 0; x + i < width; ++i) row[x + i] = values[i];
  }
  template <int Lane> TS_FN Values of_lane(Values values) const { return Values{} + values[Lane]; }

  template <int Step> TS_FN Values shifted(Values values, T fill) const {
    return pick<Step>(values, Values{} + fill, std::make_integer_sequence<int, kSize>{});
  }

  template <int Step, int... I> TS_FN static Values pick(Values a, Values b, std::integer_sequence<int, I...>) {
    return mixed<(unsigned(I - Step) < kSize ? I - Step : kSize + I)...>(a, b);
  }
};
#endif

}  // namespace
}  // namespace torchsal
