#pragma once

#include "kernel.h"

namespace torchsal {
namespace {

Tensor nearest_centre(Tensor image, Tensor centres, double spatial) {
  const Launcher launch(image);
  image = checked("image", image, {kAny, 3, kAny, kAny});
  centres = checked("centres", centres, {image.size(0), kAny, kAny, 5}, image);
  const int rows = centres.size(1), columns = centres.size(2);
  TS_REQUIRE(rows > 0 && columns > 0, "centres must not be empty, got ", describe(centres.sizes()));
  const Tensor labels = empty(image, {image.size(0), image.size(2), image.size(3)}, ScalarType::Int);
  with_real(image, [&](auto zero) {
    using T = decltype(zero);
    launch.pixels(
        image.size(0), image.size(2), columns, 0,
        NearestCentre<T>{planes<const T>(image), data<T>(centres), planes<int>(labels), rows, columns, T(spatial)});
  });
  return labels;
}

}  // namespace
}  // namespace torchsal
