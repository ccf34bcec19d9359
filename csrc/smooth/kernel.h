// The domain transform's recursive filter: a first-order filter run there and back along every row and column.
#pragma once

#include "../common/body.h"

namespace torchsal {
namespace {

// One call filters several parallel lines at once, which hides the latency of the recurrence.
template <class T, bool Vertical> struct SmoothLines {
  static constexpr int kLines = Vertical || kStrip == 1 ? kStrip : 4;
  Planes<const T> source;  // May be `out`: a line is read and written by one call only.
  Planes<T> out;
  Planes<const T> links;  // Two planes an image: the link to the pixel on the left, then to the pixel above.
  int channels, squarings;

  TS_FN void operator()(int64_t i) const {
    const int lines = Vertical ? out.width : out.height, groups = (lines + kLines - 1) / kLines;
    const int64_t plane = i / groups;
    const int line = i % groups * kLines;
    if (line + kLines <= lines) return filter<kLines>(plane, line);
    for (int rest = line; rest < lines; ++rest) filter<1>(plane, rest);
  }

  template <int Count> TS_FN void filter(int64_t plane, int line) const {
    const int64_t along = Vertical ? out.width : 1, across = Vertical ? 1 : out.width;
    const int length = Vertical ? out.height : out.width;
    const T* in = source.row(plane, 0) + line * across;
    const T* link = links.row(plane / channels * 2 + Vertical, 0) + line * across;
    T* result = out.row(plane, 0) + line * across;
    T carry[Count];
    const auto step = [&](const T* values, int64_t at, int64_t link_at) {
      T weight[Count];
      TS_UNROLL for (int i = 0; i < Count; ++i) weight[i] = link[link_at + i * across];
      for (int s = 0; s < squarings; ++s) {
        TS_UNROLL for (int i = 0; i < Count; ++i) weight[i] = weight[i] > T(1e-9) ? weight[i] * weight[i] : 0;
      }
      TS_UNROLL for (int i = 0; i < Count; ++i) carry[i] =
          (1 - weight[i]) * values[at + i * across] + weight[i] * carry[i];
      TS_UNROLL for (int i = 0; i < Count; ++i) result[at + i * across] = carry[i];
    };
    TS_UNROLL for (int i = 0; i < Count; ++i) result[i * across] = carry[i] = in[i * across];
    for (int k = 1; k < length; ++k) step(in, k * along, k * along);
    for (int k = length - 2; k >= 0; --k) step(result, k * along, (k + 1) * along);
  }
};

}  // namespace
}  // namespace torchsal
