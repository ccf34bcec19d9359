#pragma once

#include "kernel.h"

namespace torchsal {
namespace {

Tensor smooth(Tensor image, Tensor links, int64_t passes) {
  const Launcher launch(image);
  image = checked("image", image, {kAny, kAny, kAny, kAny});
  const int channels = image.size(1), height = image.size(2), width = image.size(3);
  links = checked("links", links, {image.size(0), 2, height, width}, image);
  TS_REQUIRE(passes > 0, "passes must be positive, got ", passes);
  const Tensor out = empty(image, {image.size(0), channels, height, width});
  if (out.numel() == 0) return out;
  with_real(image, [&](auto zero) {
    using T = decltype(zero);
    using Rows = SmoothLines<T, false>;
    using Columns = SmoothLines<T, true>;
    const int64_t count = image.size(0) * channels;
    for (int pass = 0; pass < passes; ++pass) {
      launch.items(count * ((height + Rows::kLines - 1) / Rows::kLines),
                   Rows{planes<const T>(pass ? out : image), planes<T>(out), planes<const T>(links), channels, pass});
      launch.items(count * strips(width),
                   Columns{planes<const T>(out), planes<T>(out), planes<const T>(links), channels, pass});
    }
  });
  return out;
}

}  // namespace
}  // namespace torchsal
