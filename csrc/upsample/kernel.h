// Joint bilateral upsampling: a bilinear blend of four small pixels, each weighted by its likeness to the large one.
#pragma once

#include "../common/shuffles.h"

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

// A call takes a strip of a row. On the CPU, the small pixels under a vector of large ones lie within one vector, from
// which they are shuffled into place.
template <class In, class T> struct BlendNeighbours {
  Planes<const T> values, guide;
  Planes<const In> frames;
  Planes<T> out;
  T gain, tolerance;  // `gain` scales `frames` to [0, 1]; `tolerance` is a squared difference in colour.

  template <bool Edge> TS_FN void at(int64_t frame, int y, int strip) const {
    for_strip(strip, out.width, [&](auto run, int x) { blend_strip<decltype(run)::value>(frame, y, x); });
  }

  template <int Count> TS_FN void blend_strip(int64_t frame, int y, int x) const {
    const Between<T> row(y, values.height, out.height);
    T colours[3][Count], rights[Count];
    int firsts[Count], seconds[Count];
    TS_SIMD for (int i = 0; i < Count; ++i) {
      const Between<T> column(x + i, values.width, out.width);
      firsts[i] = column.first, seconds[i] = column.second, rights[i] = column.share;
    }
    TS_UNROLL for (int c = 0; c < 3; ++c) {
      const In* pixels = frames.row(frame * 3 + c, y) + x;
      TS_SIMD for (int i = 0; i < Count; ++i) colours[c][i] = gain * T(pixels[i]);
    }
    const auto blend = [&](auto lanes, int i, int left, int right) {
      constexpr int kLanes = decltype(lanes)::value;
      using V = Lanes<T, kLanes>;
      using Ints = Lanes<int, kLanes>;
      const Ints indices[2] = {load<Ints>(firsts + i) - left, load<Ints>(seconds + i) - right};
      const V shares[2] = {1 - load<V>(rights + i), load<V>(rights + i)};
      V total = {}, weights = {};
      TS_UNROLL for (int k = 0; k < 4; ++k) {
        const int from = k / 2 ? row.second : row.first, start = k % 2 ? right : left;
        const auto read = [&](const T* line) { return permuted<kLanes>(load<V>(line + start), indices[k % 2]); };
        V unlike = V{} + tolerance;
        TS_UNROLL for (int c = 0; c < 3; ++c) {
          const V apart = load<V>(colours[c] + i) - read(guide.row(frame * 3 + c, from));
          unlike += apart * apart;
        }
        const V weight = (k / 2 ? row.share : 1 - row.share) * shares[k % 2] / unlike;
        total += weight * read(values.row(frame, from)), weights += weight;
      }
      store(out.row(frame, y) + x + i, clamped<V>(total / weights, V{}, V{} + 1));
    };
    constexpr int kLanes = Count < kVector ? 1 : kVector;
    for (int i = 0; i < Count; i += kLanes) {
      const int start = lesser(firsts[i], values.width - kLanes);
      if (kLanes > 1 && start >= 0 && seconds[i + kLanes - 1] < start + kLanes) {
        blend(Width<kLanes>{}, i, start, start);
      } else {
        for (int one = i; one < i + kLanes; ++one) blend(Width<1>{}, one, firsts[one], seconds[one]);
      }
    }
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
