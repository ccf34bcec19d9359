// For each labelled region, the values that are commonest on its pixels.
#pragma once

#include "../pool/kernel.h"

namespace torchsal {
namespace {

struct CommonestValues {
  static constexpr int kSlots = 16;
  Planes<const int> labels, values;
  const Bounds* bounds;
  int *winners, *counts;  // `keep` for each region, by falling count and then by falling value.
  int regions, layers, keep;

  // A pass counts the kSlots smallest values from `floor` up. Nearly every region needs only one.
  TS_FN void operator()(int64_t region) const {
    for (int k = 0; k < keep; ++k) winners[region * keep + k] = counts[region * keep + k] = 0;
    const int64_t frame = region / regions;
    const int label = region % regions;
    const Bounds box = bounds[region];
    for (int floor = 0; floor >= 0;) {
      int found[kSlots], tally[kSlots], used = 0, largest = 0;
      bool crowded = false;
      for (int y = box.top; y <= box.bottom; ++y) {
        for (int x = box.left; x <= box.right; ++x) {
          if (labels.row(frame, y)[x] != label) continue;
          for (int layer = 0; layer < layers; ++layer) {
            const int value = values.row(frame * layers + layer, y)[x];
            if (value < floor || value >= regions) continue;
            int slot = 0;
            while (slot < used && found[slot] != value) ++slot;
            if (slot < used) {
              ++tally[slot];
              continue;
            }
            if (used < kSlots) {
              ++used;
            } else {
              crowded = true, slot = largest;
              if (value > found[slot]) continue;
            }
            found[slot] = value, tally[slot] = 1, largest = 0;
            for (int s = 1; s < used; ++s) largest = found[s] > found[largest] ? s : largest;
          }
        }
      }
      for (int slot = 0; slot < used; ++slot) rank(region, found[slot], tally[slot]);
      floor = crowded ? found[largest] + 1 : -1;
    }
  }

  TS_FN void rank(int64_t region, int value, int count) const {
    int *best = winners + region * keep, *most = counts + region * keep;
    int k = keep;
    for (; k > 0 && (count > most[k - 1] || (count == most[k - 1] && value > best[k - 1])); --k) {
      if (k < keep) best[k] = best[k - 1], most[k] = most[k - 1];
    }
    if (k < keep) best[k] = value, most[k] = count;
  }
};

}  // namespace
}  // namespace torchsal
