#pragma once

#include "kernel.h"

namespace torchsal {
namespace {

Tensor find_bounds(const Launcher& launch, const Tensor& labels, int64_t regions) {
  TS_REQUIRE(regions >= 0 && regions <= INT_MAX, "regions must be a count, got ", regions);
  const Tensor bounds = empty(labels, {labels.size(0), regions, 4});
  launch.items(labels.size(0) * regions, ClearBounds{data<Bounds>(bounds)});
  launch.teams(labels.size(0), FindBounds{planes<const int>(labels), data<Bounds>(bounds), int(regions)});
  return bounds;
}

Tensor region_sums(Tensor values, Tensor labels, int64_t regions) {
  const Launcher launch(values);
  values = checked("values", values, {kAny, kAny, kAny, kAny});
  const int64_t frames = values.size(0);
  const int channels = values.size(1), count = regions;
  labels = checked("labels", labels, {frames, values.size(2), values.size(3)}, ScalarType::Int, values);
  TS_REQUIRE(channels > 0, "values must have a channel, got ", describe(values.sizes()));
  TS_REQUIRE(values.size(2) < 65536, "values must have under 65536 rows, got ", describe(values.sizes()));
  const Tensor bounds = find_bounds(launch, labels, regions), sums = empty(values, {frames, regions, channels + 3});
  with_real(values, [&](auto zero) {
    using T = decltype(zero);
    const int groups = (channels + RegionSums<T>::kGroup - 1) / RegionSums<T>::kGroup;
    launch.items(frames * regions * groups,
                 RegionSums<T>{planes<const T>(values), planes<const int>(labels), data<Bounds>(bounds), data<T>(sums),
                               count, channels, groups});
  });
  return sums;
}

Tensor region_bounds(Tensor labels, int64_t regions) {
  return find_bounds(Launcher(labels), checked("labels", labels, {kAny, kAny, kAny}, ScalarType::Int, labels), regions);
}

}  // namespace
}  // namespace torchsal
