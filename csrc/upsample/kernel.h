// Joint bilateral upsampling: a bilinear blend of four small pixels, each weighted by its likeness to the large one.
#pragma once

#include "../common/body.h"

namespace torchsal {
namespace {

// Where an output position lies among `source` positions.
template <class T> struct Between {
  int first, second;
  T share;

  TS_FN Between(int position, int source, int target) {
    const T at = place(position, source, target);
    first = lesser(int(at), source - 1), second = lesser(int(at) + 1, source - 1), share = at - T(int(at));
  }

  TS_FN static T place(int position, int source, int target) {
    return greater((T(position) + T(0.5)) * (T(source) / T(target)) - T(0.5), T(0));
  }
};

// Lays out, at full width, the small pixels to the left and to the right of each column: three colours and the
// value of each. The blend then reads only whole rows, and vectorises.
template <class T> struct WidenTaps {
  Planes<const T> values, guide;
  Planes<T> taps;
  T* shares;  // Of the right one. Computed again, a column that lies on a small pixel could round the other way.

  template <bool Edge> TS_FN void at(int64_t frame, int y, int x) const {
    const Between<T> column(x, values.width, taps.width);
    if (frame == 0 && y == 0) shares[x] = column.share;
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
  const T* right;
  T gain, tolerance;  // `gain` scales `frames` to [0, 1]; `tolerance` is a squared difference in colour.

  template <bool Edge> TS_FN void at(int64_t frame, int y, int strip) const {
    for_strip(strip, out.width, [&](auto run, int x) { blend<decltype(run)::value>(frame, y, x); });
  }

  template <int Count> TS_FN void blend(int64_t frame, int y, int x) const {
    const Between<T> row(y, taps.height, out.height);
    T colour[3][Count], total[Count], weights[Count];
    TS_UNROLL for (int c = 0; c < 3; ++c) {
      const In* pixels = frames.row(frame * 3 + c, y) + x;
      TS_SIMD for (int i = 0; i < Count; ++i) colour[c][i] = gain * T(pixels[i]);
    }
    TS_SIMD for (int i = 0; i < Count; ++i) total[i] = weights[i] = 0;
    TS_UNROLL for (int k = 0; k < 4; ++k) {
      const int64_t plane = frame * 8 + k % 2 * 4;
      const int from = k / 2 ? row.second : row.first;
      const T *red = taps.row(plane, from) + x, *green = taps.row(plane + 1, from) + x;
      const T *blue = taps.row(plane + 2, from) + x, *value = taps.row(plane + 3, from) + x;
      const T share = k / 2 ? row.share : 1 - row.share;
      TS_SIMD for (int i = 0; i < Count; ++i) {
        const T r = colour[0][i] - red[i], g = colour[1][i] - green[i], b = colour[2][i] - blue[i];
        const T weight = share * (k % 2 ? right[x + i] : 1 - right[x + i]) / (r * r + g * g + b * b + tolerance);
        total[i] += weight * value[i], weights[i] += weight;
      }
    }
    T* result = out.row(frame, y) + x;
    TS_SIMD for (int i = 0; i < Count; ++i) result[i] = clamped(total[i] / weights[i], T(0), T(1));
  }
};

// What both halves of the backward pass read. `blends` has two planes a frame, which the first half writes: each large
// pixel's value, and its gradient over its sum of weights.
template <class In, class T> struct UpsampleAdjoint {
  Planes<const T> values, guide;
  Planes<const In> frames;
  Planes<T> blends;
  T gain, tolerance;

  // Returns one over a small pixel's unlikeness to a large one, and the differences that this comes from.
  TS_FN T likeness(int64_t frame, int y, int x, int small_y, int small_x, T (&apart)[3]) const {
    T unlike = tolerance;
    TS_UNROLL for (int c = 0; c < 3; ++c) {
      apart[c] = gain * T(frames.row(frame * 3 + c, y)[x]) - guide.row(frame * 3 + c, small_y)[small_x];
      unlike += apart[c] * apart[c];
    }
    return 1 / unlike;
  }
};

template <class In, class T> struct LargeGradients {
  UpsampleAdjoint<In, T> in;
  Planes<const T> gradient;
  Planes<T> by_frames;  // Empty for bytes.

  template <bool Edge> TS_FN void at(int64_t frame, int y, int x) const {
    const Between<T> row(y, in.values.height, gradient.height), column(x, in.values.width, gradient.width);
    T likeness[4], weight[4], value[4], apart[4][3], total = 0, weights = 0;
    TS_UNROLL for (int k = 0; k < 4; ++k) {
      const int small_y = k / 2 ? row.second : row.first, small_x = k % 2 ? column.second : column.first;
      likeness[k] = in.likeness(frame, y, x, small_y, small_x, apart[k]);
      weight[k] = (k / 2 ? row.share : 1 - row.share) * (k % 2 ? column.share : 1 - column.share) * likeness[k];
      value[k] = in.values.row(frame, small_y)[small_x];
      total += weight[k] * value[k], weights += weight[k];
    }
    const T blend = total / weights, scale = blend >= 0 && blend <= 1 ? gradient.row(frame, y)[x] / weights : 0;
    in.blends.row(frame * 2, y)[x] = blend, in.blends.row(frame * 2 + 1, y)[x] = scale;
    if constexpr (std::is_floating_point_v<In>) {
      TS_UNROLL for (int c = 0; c < 3; ++c) {
        T sum = 0;
        TS_UNROLL for (int k = 0; k < 4; ++k) sum += (value[k] - blend) * weight[k] * likeness[k] * apart[k][c];
        by_frames.row(frame * 3 + c, y)[x] = -2 * scale * sum;
      }
    }
  }
};

// Each small pixel gathers from the large ones that blend it, so that nothing is added atomically.
template <class In, class T> struct SmallGradients {
  UpsampleAdjoint<In, T> in;
  Planes<T> by_values, by_guide;

  // The first large position that lies past small position `small`.
  TS_FN static int past(int small, int source, int target) {
    return small < 0 ? 0 : lesser<int64_t>((int64_t(2 * small + 1) * target + source) / (2 * source), target);
  }

  TS_FN static T share(int small, int large, int source, int target) {
    return greater(1 - std::fabs(lesser(Between<T>::place(large, source, target), T(source - 1)) - T(small)), T(0));
  }

  template <bool Edge> TS_FN void at(int64_t frame, int small_y, int small_x) const {
    const int height = in.frames.height, width = in.frames.width, rows = by_values.height, columns = by_values.width;
    const int left = past(small_x - 1, columns, width), right = past(small_x + 1, columns, width);
    const int top = past(small_y - 1, rows, height), bottom = past(small_y + 1, rows, height);
    const T value = in.values.row(frame, small_y)[small_x];
    T by_value = 0, by_colour[3] = {}, apart[3];
    for (int y = top; y < bottom; ++y) {
      const T down = share(small_y, y, rows, height);
      for (int x = left; x < right; ++x) {
        const T likeness = in.likeness(frame, y, x, small_y, small_x, apart);
        const T pull = in.blends.row(frame * 2 + 1, y)[x] * down * share(small_x, x, columns, width) * likeness;
        const T slope = 2 * pull * likeness * (value - in.blends.row(frame * 2, y)[x]);
        by_value += pull;
        TS_UNROLL for (int c = 0; c < 3; ++c) by_colour[c] += slope * apart[c];
      }
    }
    by_values.row(frame, small_y)[small_x] = by_value;
    TS_UNROLL for (int c = 0; c < 3; ++c) by_guide.row(frame * 3 + c, small_y)[small_x] = by_colour[c];
  }
};

}  // namespace
}  // namespace torchsal
