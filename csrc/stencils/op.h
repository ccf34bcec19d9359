#pragma once

#include "kernel.h"

namespace torchsal {
namespace {

Tensor blur(Tensor image, int64_t reach) {
  const Launcher launch(image);
  image = checked("image", image, {kAny, kAny, kAny, kAny});
  TS_REQUIRE(reach > 0 && reach <= INT_MAX / 2, "reach must be positive, got ", reach);
  const Tensor out = empty(image, {image.size(0), image.size(1), image.size(2), image.size(3)});
  with_real(image, [&](auto zero) {
    using T = decltype(zero);
    launch.pixels(out.size(0) * out.size(1), out.size(2), out.size(3), reach,
                  Blur<T>{planes<const T>(image), planes<T>(out), int(reach)});
  });
  return out;
}

Tensor dilate(Tensor image) {
  const Launcher launch(image);
  image = checked("image", image, {kAny, kAny, kAny, kAny});
  const Tensor out = empty(image, shape_of(image));
  with_real(image, [&](auto zero) {
    using T = decltype(zero);
    launch.pixels(out.size(0) * out.size(1), out.size(2), out.size(3), 1,
                  Dilate<T>{planes<const T>(image), planes<T>(out)});
  });
  return out;
}

// Runs a body that sums over channels. Those of flow and of colour are constants, so that the CPU can vectorise.
// `options` is one value and no parameter pack, which nvcc 12.0 to 12.6 cannot expand inside these lambdas.
template <template <class, int> class Body, class Options>
Tensor over_channels(Tensor image, int64_t outputs, Options options) {
  const Launcher launch(image);
  image = checked("image", image, {kAny, kAny, kAny, kAny});
  const int channels = image.size(1);
  const Tensor out = empty(image, {image.size(0), outputs, image.size(2), image.size(3)});
  with_real(image, [&](auto zero) {
    using T = decltype(zero);
    const auto run = [&](auto fixed) {
      launch.pixels(out.size(0), out.size(2), out.size(3), 1,
                    Body<T, decltype(fixed)::value>{planes<const T>(image), planes<T>(out), channels, options});
    };
    channels == 3 ? run(Width<3>{}) : channels == 2 ? run(Width<2>{}) : run(Width<0>{});
  });
  return out;
}

Tensor steps(Tensor image, bool backward) { return over_channels<Steps>(image, 2, Direction{backward ? -1 : 1}); }

Tensor gradient_norm(Tensor image) { return over_channels<GradientNorm>(image, 1, NoOptions{}); }

}  // namespace
}  // namespace torchsal
