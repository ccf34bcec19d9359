#pragma once

#include "../pool/op.h"
#include "kernel.h"

namespace torchsal {
namespace {

std::tuple<Tensor, Tensor> overlaps(Tensor labels, Tensor values, int64_t regions, int64_t keep) {
  const Launcher launch(labels);
  labels = checked("labels", labels, {kAny, kAny, kAny}, ScalarType::Int, labels);
  const int64_t frames = labels.size(0);
  values = checked("values", values, {frames, kAny, labels.size(1), labels.size(2)}, labels);
  TS_REQUIRE(keep >= 0 && keep <= regions, "keep must be from 0 to ", regions, ", got ", keep);
  const Tensor bounds = find_bounds(launch, labels, regions);
  const Tensor winners = empty(labels, {frames, regions, keep}), counts = empty(labels, {frames, regions, keep});
  launch.items(frames * regions,
               CommonestValues{planes<const int>(labels), planes<const int>(values), data<Bounds>(bounds),
                               data<int>(winners), data<int>(counts), int(regions), int(values.size(1)), int(keep)});
  return {winners, counts};
}

}  // namespace
}  // namespace torchsal
