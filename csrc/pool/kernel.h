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
        const int label = row[x];
        if ((x > 0 && row[x - 1] == label) || label < 0 || label >= regions) continue;
        int end = x;
        while (end + 1 < labels.width && row[end + 1] == label) ++end;
        Bounds& box = bounds[frame * regions + label];
        team.lower(&box.left, x), team.lower(&box.top, y), team.raise(&box.right, end), team.raise(&box.bottom, y);
      }
    }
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

  TS_FN void operator()(int64_t i) const { labels.width >= kVector ? sum<kVector>(i) : sum<1>(i); }

  // Reads `Count` pixels at a time, and leaves out by a mask those of other regions and those read before.
  template <int Count> TS_FN void sum(int64_t i) const {
    const int64_t region = i / groups, frame = region / regions;
    const int label = region % regions, first = i % groups * kGroup, used = lesser(channels - first, kGroup);
    const Bounds box = bounds[region];
    T totals[kGroup][Count] = {};
    int64_t xs = 0, ys = 0, area = 0;
    using Ints = Lanes<int, Count>;
    int steps[Count];
    for (int k = 0; k < Count; ++k) steps[k] = k;
    for (int next = box.left; next <= box.right; next += Count) {
      const int x = lesser(next, labels.width - Count);
      const Ints wanted = load<Ints>(steps) >= next - x;
      Ints counts = {}, rows = {};
      for (int y = box.top; y <= box.bottom; ++y) {
        const Ints mine = (load<Ints>(labels.row(frame, y) + x) == label) & wanted;
        counts += mine ? 1 : 0, rows += mine ? y : 0;
        TS_UNROLL for (int c = 0; c < kGroup; ++c) {
          if (c < used) add_where<Count>(mine, values.row(frame * channels + first + c, y) + x, totals[c]);
        }
      }
      int counted[Count], summed[Count];
      store(counted, counts), store(summed, rows);
      for (int k = 0; k < Count; ++k) area += counted[k], xs += int64_t(counted[k]) * (x + k), ys += summed[k];
    }
    T* out = sums + region * (channels + 3);
    TS_UNROLL for (int c = 0; c < kGroup; ++c) {
      T total = 0;
      for (int k = 0; k < Count; ++k) total += totals[c][k];
      if (c < used) out[first + c] = total;
    }
    if (first == 0) out[channels] = T(xs), out[channels + 1] = T(ys), out[channels + 2] = T(area);
  }

  template <int Count> TS_FN static void add_where(Lanes<int, Count> mask, const T* source, T* totals) {
    using V = Lanes<T, Count>;
    store(totals, load<V>(totals) + (converted<V>(mask) != 0 ? load<V>(source) : V{}));
  }
};

}  // namespace
}  // namespace torchsal
