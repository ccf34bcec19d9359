#pragma once

#include "kernel.h"

namespace torchsal {
namespace {

Tensor flow_features(Tensor image, double brightness, double detail, double hue) {
  const Launcher launch(image);
  image = checked("image", image, {kAny, 3, kAny, kAny});
  const Tensor out = empty(image, {image.size(0), image.size(2), image.size(3), 4});
  with_real(image, [&](auto zero) {
    using T = decltype(zero);
    launch.pixels(image.size(0), image.size(2), image.size(3), FlowFeatures<T>::kReach,
                  FlowFeatures<T>{planes<const T>(image), data<T>(out), T(brightness), T(detail), T(hue)});
  });
  return out;
}

Tensor stays_inside(Tensor flow) {
  const Launcher launch(flow);
  flow = checked("flow", flow, {kAny, 2, kAny, kAny});
  const Tensor out = empty(flow, {flow.size(0), 1, flow.size(2), flow.size(3)}, ScalarType::Bool);
  with_real(flow, [&](auto zero) {
    using T = decltype(zero);
    launch.pixels(out.size(0), out.size(2), out.size(3), 0,
                  StaysInside<T>{planes<const T>(flow), planes<uint8_t>(out)});
  });
  return out;
}

}  // namespace
}  // namespace torchsal
