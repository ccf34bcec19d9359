// The rows of the tables that `follow` reads and writes. torchsal/ops/tracks.py explains their fields.
#pragma once

#include "../common/body.h"

namespace torchsal {
namespace {

constexpr int kColumns = 6, kRows = 8, kCells = kColumns * kRows, kColours = 3, kRounds = 3;

template <class T> struct Piece {
  T place[2], motion[2], colour[kColours], area, blob;
};

template <class T> struct Blob {
  T first, count, area, centre[2], low[2], high[2];
};

template <class T> struct Track {
  T centre[2], velocity[2], spread[2], area, age, clear, crowded, missed, parting, share, shown, alone;
  T cover[kCells], colours[kColours][kCells];  // Column by column.
};

template <class T> struct FollowSettings {
  T span, blur, reach, colour, motion, motion_floor, stray, inertia, compact;
  T claim, beside, upright, jump, confirmed, rejoined;
  T far, peer, level, kept, trade, lasting;
  T steadiness, learning, shrinking, whole, hidden, patience;
};

template <class Row> constexpr int64_t kFields = sizeof(Row) / sizeof(float);

template <class T> TS_FN T squared(T x) { return x * x; }

}  // namespace
}  // namespace torchsal
