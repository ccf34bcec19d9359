// Sums over labelled regions. Each region sums its own bounding box in a fixed order, so that, unlike a scatter
// with floating-point atomics, every run gives the same bits.
#pragma once

#include "../common/body.h"

namespace torchsal {
namespace {

struct Bounds {
  int left, top, right, bottom;  // Inclusive.
};

struct ClearBounds {
  Bounds* bounds;
  TS_FN void operator()(int64_t i) const { bounds[i] = {INT32_MAX, INT32_MAX, -1, -1}; }
};

// Labels outside [0, regions) belong to no region.
struct FindBounds {
  Planes<const int> labels;
  Bounds* bounds;
  int regions;

  template <class Team> TS_FN void run(int64_t frame, Team team) const {
    for (int y = team.group; y < labels.height; y += team.groups) {
      const int* row = labels.row(frame, y);
      for (int x = team.lane; x < labels.width; x += team.lanes) {
        if constexpr (kVector > 1) {
          while (x + kStrip < labels.width && row[x] < 0 && all_negative(row + x)) x += kStrip;
        }
        const int label = row[x];
        if ((x > 0 && row[x - 1] == label) || label < 0 || label >= regions) continue;
        int end = x;
        while (end + 1 < labels.width && row[end + 1] == label) ++end;
        Bounds& box = bounds[frame * regions + label];
        team.lower(&box.left, x), team.lower(&box.top, y), team.raise(&box.right, end), team.raise(&box.bottom, y);
      }
    }
  }

  TS_FN static bool all_negative(const int* strip) {
    int bits = -1;
    for (int i = 0; i < kStrip; ++i) bits &= strip[i];
    return bits < 0;
  }
};

// Writes each region's channel sums, then the sums of x and of y, then its area.
template <class T> struct RegionSums {
  static constexpr int kGroup = 4;  // Channels that one call takes.
  Planes<const T> values;
  Planes<const int> labels;
  const Bounds* bounds;
  T* sums;
  int regions, channels, groups;

  // What one call has added up so far.
  struct Totals {
    T channels[kGroup] = {};
    int64_t xs = 0, ys = 0, area = 0;
  };

  TS_FN void operator()(int64_t i) const {
    const int64_t region = i / groups, frame = region / regions;
    const int label = region % regions, first = i % groups * kGroup, used = lesser(channels - first, kGroup);
    const Bounds box = bounds[region];
    const int64_t plane = frame * channels + first;
    Totals totals;
    if (kVector > 1 && labels.width >= kVector) {
      for (int x = box.left; x <= box.right; x += kVector) add_columns(frame, plane, used, label, box, x, totals);
    } else {
      for (int y = box.top; y <= box.bottom; ++y) add_row(frame, plane, used, label, box, y, totals);
    }
    T* out = sums + region * (channels + 3);
    TS_UNROLL for (int c = 0; c < kGroup; ++c) {
      if (c < used) out[first + c] = totals.channels[c];
    }
    if (first == 0) out[channels] = T(totals.xs), out[channels + 1] = T(totals.ys), out[channels + 2] = T(totals.area);
  }

  TS_FN void add_row(int64_t frame, int64_t plane, int used, int label, Bounds box, int y, Totals& totals) const {
    for (int x = box.left; x <= box.right; ++x) {
      if (labels.row(frame, y)[x] != label) continue;
      TS_UNROLL for (int c = 0; c < kGroup; ++c) {
        if (c < used) totals.channels[c] += values.row(plane + c, y)[x];
      }
      totals.xs += x, totals.ys += y, ++totals.area;
    }
  }

  // Takes a vector of columns from `next` on, with a mask in place of a branch. At the row's end it moves back.
  TS_FN void add_columns(int64_t frame, int64_t plane, int used, int label, Bounds box, int next,
                         Totals& totals) const {
    using Ints = Lanes<int, kVector>;
    using V = Lanes<T, kVector>;
    const int x = lesser(next, labels.width - kVector);
    int lanes[kVector], counted[kVector], summed[kVector];
    for (int k = 0; k < kVector; ++k) lanes[k] = k;
    const Ints wanted = load<Ints>(lanes) >= next - x;
    Ints counts = {}, rows = {};
    V added[kGroup] = {};
    for (int y = box.top; y <= box.bottom; ++y) {
      const Ints mine = (load<Ints>(labels.row(frame, y) + x) == label) & wanted;
      counts += mine ? 1 : 0, rows += mine ? y : 0;
      TS_UNROLL for (int c = 0; c < kGroup; ++c) {
        if (c < used) added[c] += converted<V>(mine) != 0 ? load<V>(values.row(plane + c, y) + x) : V{};
      }
    }
    store(counted, counts), store(summed, rows);
    for (int k = 0; k < kVector; ++k) {
      totals.area += counted[k], totals.xs += int64_t(counted[k]) * (x + k), totals.ys += summed[k];
    }
    TS_UNROLL for (int c = 0; c < kGroup; ++c) {
      T parts[kVector];
      store(parts, added[c]);
      if (c < used)
        for (int k = 0; k < kVector; ++k) totals.channels[c] += parts[k];
    }
  }
};

}  // namespace
}  // namespace torchsal
