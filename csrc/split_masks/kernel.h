// Dividing full-size masks among the objects of a smaller label map, and measuring each object, in one pass.
#pragma once

#include "../common/body.h"

namespace torchsal {
namespace {

struct Extent {
  int left, top, right, bottom, area;  // The bounds are inclusive.
};

// The one of `small` positions that lies under a position of `large`.
TS_FN int position_under(int position, int small, int large) {
  return (2 * int64_t(position) + 1) * small / (2 * large);
}

// Clears the `count` extents, and then finds the column of the labels under each column of the masks.
struct PrepareSplit {
  Extent* extents;
  int* columns;
  int64_t count;
  int small_width, large_width;

  TS_FN void operator()(int64_t i) const {
    if (i < count) {
      extents[i] = {INT32_MAX, INT32_MAX, -1, -1, 0};
    } else {
      columns[i - count] = position_under(i - count, small_width, large_width);
    }
  }
};

// A call takes a band of rows. The thread at the start of a run of one object writes and measures that whole run.
struct SplitBand {
  // The CPU's `add`, `lower` and `raise` are not atomic, so there a band is the whole frame.
  static constexpr int kRows = kOnGpu ? 32 : INT_MAX;
  Planes<const uint8_t> masks;
  Planes<const int> labels;
  const int *columns, *numbers;
  Planes<int> ids;
  Extent* extents;
  int objects, bands;

  template <class Team> TS_FN void run(int64_t i, Team team) const {
    const int64_t frame = i / bands;
    const int top = i % bands * kRows, bottom = lesser(top + kRows, masks.height);
    for (int y = top + team.group; y < bottom; y += team.groups) split_row(frame, y, team);
  }

  template <class Team> TS_FN void split_row(int64_t frame, int y, Team team) const {
    const uint8_t* mask = masks.row(frame, y);
    const int* under = labels.row(frame, position_under(y, labels.height, masks.height));
    const auto object_at = [&](int x) { return mask[x] ? under[columns[x]] : -1; };
    int* row = ids.row(frame, y);
    for (int x = team.lane; x < masks.width; x += team.lanes) {
      if constexpr (!kOnGpu) {
        for (; x + kStrip < masks.width && is_empty(mask + x); x += kStrip)
          std::memset(row + x, 0, kStrip * sizeof(int));
      }
      const int object = object_at(x);
      if (object < 0 || object >= objects) {
        row[x] = 0;
      } else if (x == 0 || object_at(x - 1) != object) {
        const int number = numbers[object];
        int end = x;
        for (; end < masks.width && object_at(end) == object; ++end) row[end] = number;
        Extent& extent = extents[frame * objects + object];
        team.lower(&extent.left, x), team.raise(&extent.right, end - 1), team.add(&extent.area, end - x);
        team.lower(&extent.top, y), team.raise(&extent.bottom, y);
        if constexpr (!kOnGpu) x = end - 1;
      }
    }
  }

  TS_FN static bool is_empty(const uint8_t* strip) {
    uint64_t bits = 0;
    TS_UNROLL for (int i = 0; i < kStrip; i += sizeof bits) bits |= load<uint64_t>(strip + i);
    return bits == 0;
  }
};

}  // namespace
}  // namespace torchsal
