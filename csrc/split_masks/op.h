#pragma once

#include "kernel.h"

namespace torchsal {
namespace {

std::tuple<Tensor, Tensor> split_masks(Tensor masks, Tensor labels, Tensor numbers) {
  const Launcher launch(masks);
  masks = checked("masks", masks, {kAny, kAny, kAny}, ScalarType::Bool, masks);
  const int64_t frames = masks.size(0), height = masks.size(1), width = masks.size(2);
  labels = checked("labels", labels, {frames, kAny, kAny}, ScalarType::Int, masks);
  numbers = checked("numbers", numbers, {kAny}, ScalarType::Int, masks);
  TS_REQUIRE(labels.size(1) > 0 && labels.size(2) > 0, "labels must have pixels, got ", describe(labels.sizes()));
  TS_REQUIRE(height * width <= INT_MAX, "masks must have under 2^31 pixels, got ", describe(masks.sizes()));
  const int objects = numbers.size(0), bands = (height + SplitBand::kRows - 1) / SplitBand::kRows;
  const Tensor ids = empty(labels, shape_of(masks)), extents = empty(labels, {frames, objects, 5});
  const Tensor columns = empty(labels, {width});
  launch.items(frames * objects + width, PrepareSplit{data<Extent>(extents), data<int>(columns), frames * objects,
                                                      int(labels.size(2)), int(width)});
  launch.teams(frames * bands,
               SplitBand{planes<const uint8_t>(masks), planes<const int>(labels), data<const int>(columns),
                         data<const int>(numbers), planes<int>(ids), data<Extent>(extents), objects, bands});
  return {ids, extents};
}

}  // namespace
}  // namespace torchsal
