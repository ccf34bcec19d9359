// Joint bilateral upsampling: a bilinear blend of four small pixels, each weighted by its likeness to the large one.
#pragma once

#include "../common/body.h"

namespace torchsal {
namespace {

// Where an output position lies among `source` positions.
template <class T> struct Between {
  int first, second;
  T share;

  TS_FN Between(int position, int source, int target) : share(share_of(position, source, target)) {
    const int whole = int(place(position, source, target));
    first = lesser(whole, source - 1), second = lesser(whole + 1, source - 1);
  }

  TS_FN static T place(int position, int source, int target) {
    return greater((T(position) + T(0.5)) * (T(source) / T(target)) - T(0.5), T(0));
  }

  TS_FN static T share_of(int position, int source, int target) {
    return place(position, source, target) - T(int(place(position, source, target)));
  }
};

// Lays out, at full width, the small pixels to the left and to the right of each column: three colours and the
// value of each. The blend then reads only whole rows, and vectorises.
template <class T> struct WidenTaps {
  Planes<const T> values, guide;
  Planes<T> taps;

  template <bool Edge> TS_FN void at(int64_t frame, int y, int x) const {
    const Between<T> column(x, values.width, taps.width);
    TS_UNROLL for (int c = 0; c < 4; ++c) {
      const T* row = c < 3 ? guide.row(frame * 3 + c, y) : values.row(frame, y);
      taps.row(frame * 8 + c, y)[x] = row[column.first];
      taps.row(frame * 8 + 4 + c, y)[x] = row[column.second];
    }
  }
};

template <class In, class T> struct BlendTaps {
  Planes<const T> taps;
  Planes<const In> frames;
  Planes<T> out;
  int small_width;
  T gain, tolerance;  // `gain` scales `frames` to [0, 1]; `tolerance` is a squared difference in colour.

  template <bool Edge> TS_FN void at(int64_t frame, int y, int strip) const {
    for_strip(strip, out.width, [&](auto run, int x) { blend<decltype(run)::value>(frame, y, x); });
  }

  template <int Count> TS_FN void blend(int64_t frame, int y, int x) const {
    const Between<T> row(y, taps.height, out.height);
    T colour[3][Count], right[Count], total[Count], weights[Count];
    TS_UNROLL for (int c = 0; c < 3; ++c) {
      const In* pixels = frames.row(frame * 3 + c, y) + x;
      TS_SIMD for (int i = 0; i < Count; ++i) colour[c][i] = gain * T(pixels[i]);
    }
    TS_SIMD for (int i = 0; i < Count; ++i) right[i] = Between<T>::share_of(x + i, small_width, out.width),
                                            total[i] = weights[i] = 0;
    TS_UNROLL for (int k = 0; k < 4; ++k) {
      const int64_t plane = frame * 8 + k % 2 * 4;
      const int from = k / 2 ? row.second : row.first;
      const T *red = taps.row(plane, from) + x, *green = taps.row(plane + 1, from) + x;
      const T *blue = taps.row(plane + 2, from) + x, *value = taps.row(plane + 3, from) + x;
      const T share = k / 2 ? row.share : 1 - row.share;
      TS_SIMD for (int i = 0; i < Count; ++i) {
        const T r = colour[0][i] - red[i], g = colour[1][i] - green[i], b = colour[2][i] - blue[i];
        const T weight = share * (k % 2 ? right[i] : 1 - right[i]) / (r * r + g * g + b * b + tolerance);
        total[i] += weight * value[i], weights[i] += weight;
      }
    }
    T* result = out.row(frame, y) + x;
    TS_SIMD for (int i = 0; i < Count; ++i) result[i] = clamped(total[i] / weights[i], T(0), T(1));
  }
};

}  // namespace
}  // namespace torchsal
