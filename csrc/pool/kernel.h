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

  TS_FN void operator()(int64_t i) const {
    const int64_t region = i / groups, frame = region / regions;
    const int label = region % regions, first = i % groups * kGroup;
    const Bounds box = bounds[region];
    T total[kGroup] = {};
    int64_t xs = 0, ys = 0, area = 0;
    for (int y = box.top; y <= box.bottom; ++y) {
      const T* rows[kGroup];
      TS_UNROLL for (int c = 0; c < kGroup; ++c) rows[c] =
          values.row(frame * channels + lesser(first + c, channels - 1), y);
      const int* row = labels.row(frame, y);
      for (int x = box.left; x <= box.right; ++x) {
        if (row[x] != label) continue;
        TS_UNROLL for (int c = 0; c < kGroup; ++c) total[c] += rows[c][x];
        xs += x, ys += y, ++area;
      }
    }
    T* out = sums + region * (channels + 3);
    TS_UNROLL for (int c = 0; c < kGroup; ++c) {
      if (first + c < channels) out[first + c] = total[c];
    }
    if (first == 0) out[channels] = T(xs), out[channels + 1] = T(ys), out[channels + 2] = T(area);
  }
};

}  // namespace
}  // namespace torchsal
