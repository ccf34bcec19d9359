// Greedy grouping of boxes by their overlap. torchsal/ops/grouping.py is the specification.
#pragma once

#include "../common/body.h"

namespace torchsal {
namespace {

// A team takes one set of boxes. Each thread keeps to its own boxes, so `least` is the only barrier that it needs.
template <class T> struct GroupBoxes {
  const T *boxes, *scores;
  T* overlaps;  // Scratch space: each box's greatest IoU with a seed so far.
  int* labels;
  int count, most;
  T agreement;

  template <class Team> TS_FN void run(int64_t set, Team team) const {
    const T *left = boxes + 4 * set * count, *top = left + count, *right = top + count, *bottom = right + count;
    const T* score = scores + set * count;
    T* overlap = overlaps + set * count;
    int* label = labels + set * count;
    Ranked open;  // The best of this thread's boxes that no seed agrees with.
    for (int i = team.thread(); i < count; i += team.threads()) {
      overlap[i] = -1, label[i] = -1;
      if (score[i] > 0) offer(open, score[i], i);
    }
    for (int group = 0; group < most; ++group) {
      const int seed = team.least(open).rank;
      if (seed == INT_MAX) break;
      const T x1 = left[seed], y1 = top[seed], x2 = right[seed], y2 = bottom[seed], seed_area = area(x2 - x1, y2 - y1);
      open = {};
      for (int i = team.thread(); i < count; i += team.threads()) {
        if (!(score[i] > 0)) continue;
        const T shared = area(lesser(right[i], x2) - greater(left[i], x1), lesser(bottom[i], y2) - greater(top[i], y1));
        const T joined = area(right[i] - left[i], bottom[i] - top[i]) + seed_area - shared;
        const T iou = i == seed ? T(INFINITY) : shared / greater(joined, T(1e-9));
        if (iou > overlap[i]) overlap[i] = iou, label[i] = group;
        if (overlap[i] < agreement * score[i]) offer(open, score[i], i);
      }
    }
  }

  static TS_FN T area(T width, T height) { return greater(width, T(0)) * greater(height, T(0)); }

  static TS_FN void offer(Ranked& best, T score, int index) {
    if (const int64_t key = sort_key(-double(score)); key < best.key) best = {key, index};
  }
};

}  // namespace
}  // namespace torchsal
