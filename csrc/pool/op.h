#pragma once

#include "kernel.h"

namespace torchsal {
namespace {

Tensor region_sums(Tensor values, Tensor labels, int64_t regions) {
  const Launcher launch(values);
  values = checked("values", values, {kAny, kAny, kAny, kAny});
  const int64_t frames = values.size(0);
  const int channels = values.size(1), count = regions;
  labels = checked("labels", labels, {frames, values.size(2), values.size(3)}, ScalarType::Int, values);
  STD_TORCH_CHECK(channels > 0, "values must have a channel, got ", describe(values.sizes()));
  STD_TORCH_CHECK(regions >= 0 && regions <= INT_MAX, "regions must be a count, got ", regions);
  const Tensor bounds = empty(labels, {frames, regions, 4}), sums = empty(values, {frames, regions, channels + 3});
  if (sums.numel() == 0) return sums;
  launch.items(frames * regions, ClearBounds{data<Bounds>(bounds)});
  launch.teams(frames, FindBounds{planes<const int>(labels), data<Bounds>(bounds), count});
  with_real(values, [&](auto zero) {
    using T = decltype(zero);
    const int groups = (channels + RegionSums<T>::kGroup - 1) / RegionSums<T>::kGroup;
    launch.items(frames * regions * groups, RegionSums<T>{planes<const T>(values), planes<const int>(labels),
                                                          data<Bounds>(bounds), data<T>(sums), count, channels, groups});
  });
  return sums;
}

}  // namespace
}  // namespace torchsal
