#pragma once

#include "kernel.h"

namespace torchsal {
namespace {

Tensor group_boxes(Tensor boxes, Tensor scores, double agreement, int64_t most) {
  const Launcher launch(boxes);
  boxes = checked("boxes", boxes, {kAny, 4, kAny});
  const int64_t sets = boxes.size(0), count = boxes.size(2);
  scores = checked("scores", scores, {sets, count}, boxes);
  TS_REQUIRE(count < INT_MAX / 2, "boxes must be under 2^30 in a set, got ", describe(boxes.sizes()));
  TS_REQUIRE(most >= 0 && most <= INT_MAX, "most must be a count, got ", most);
  const Tensor overlaps = empty(boxes, {sets, count}), labels = empty(boxes, {sets, count}, ScalarType::Int);
  with_real(boxes, [&](auto zero) {
    using T = decltype(zero);
    launch.teams(sets, GroupBoxes<T>{data<const T>(boxes), data<const T>(scores), data<T>(overlaps), data<int>(labels),
                                     int(count), int(most), T(agreement)});
  });
  return labels;
}

}  // namespace
}  // namespace torchsal
