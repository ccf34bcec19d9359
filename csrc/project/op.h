#pragma once

#include "kernel.h"

namespace torchsal {
namespace {

std::tuple<Tensor, Tensor> project(Tensor images, Tensor sources, Tensor homographies) {
  const Launcher launch(images);
  images = checked("images", images, {kAny, kAny, kAny, kAny});
  sources = checked("sources", sources, {kAny}, ScalarType::Long, images);
  const int64_t views = sources.size(0), area = images.size(2) * images.size(3);
  TS_REQUIRE(area > 0 && area <= INT_MAX, "images must have from 1 to 2^31 pixels, got ", describe(images.sizes()));
  TS_REQUIRE(views == 0 || images.size(0) > 0, "there must be an image to read");
  const int channels = images.size(1), height = images.size(2), width = images.size(3);
  const Tensor out = empty(images, {views, channels, height, width}), inside = empty(images, {views, 1, height, width});
  with_real(images, [&](auto zero) {
    using T = decltype(zero);
    homographies = checked("homographies", homographies, {views, 3, 3}, images);
    launch.pixels(views, height, strips(width), 0,
                  Project<T>{planes<const T>(images), planes<const T>(homographies), data<const int64_t>(sources),
                             planes<T>(out), data<T>(inside), images.size(0), channels});
  });
  return {out, inside};
}

}  // namespace
}  // namespace torchsal
