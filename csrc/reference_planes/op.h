#pragma once

#include "kernel.h"

namespace torchsal {
namespace {

Tensor reference_planes(Tensor frames, Tensor maps, Tensor sources, Tensor flow, Tensor homographies, Tensor gains) {
  const Launcher launch(frames);
  frames = checked("frames", frames, {kAny, 3, kAny, kAny});
  sources = checked("sources", sources, {kAny, 5}, ScalarType::Long, frames);
  const int64_t views = sources.size(0), height = frames.size(2), width = frames.size(3);
  TS_REQUIRE(height * width > 0 && height * width <= INT_MAX, "frames must have from 1 to 2^31 pixels, got ",
             describe(frames.sizes()));
  const Tensor out = empty(frames, {views, ReferencePlanes<float>::kPlanes, height, width});
  with_real(frames, [&](auto zero) {
    using T = decltype(zero);
    maps = checked("maps", maps, {kAny, 1, height, width}, frames);
    flow = checked("flow", flow, {views, 4, height, width}, frames);
    homographies = checked("homographies", homographies, {views, 2, 3, 3}, frames);
    gains = checked("gains", gains, {views, 1, 1, 1}, frames);
    TS_REQUIRE(views == 0 || std::min(frames.size(0), maps.size(0)) > 0, "there must be a frame and a map to read");
    launch.pixels(views, height, strips(width), 0,
                  ReferencePlanes<T>{planes<const T>(frames), planes<const T>(maps), planes<const T>(flow),
                                     planes<const T>(homographies), data<const int64_t>(sources), data<const T>(gains),
                                     planes<T>(out), frames.size(0), maps.size(0)});
  });
  return out;
}

}  // namespace
}  // namespace torchsal
