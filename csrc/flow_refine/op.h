#pragma once

#include "../common/frame_pair.h"
#include "kernel.h"

namespace torchsal {
namespace {

Tensor flow_refine(Tensor first, Tensor second, Tensor flow, Tensor stiffness, double texture, int64_t steps) {
  const Launcher launch(flow);
  const FramePair pair(first, second, flow);
  const int height = pair.height, width = pair.width;
  stiffness = checked("stiffness", stiffness, {pair.frames, 2, height, width}, flow);
  TS_REQUIRE(steps > 0, "steps must be positive, got ", steps);
  const Tensor aligned = pair.scratch(8), ties = pair.scratch(2), system = pair.scratch(5);
  const Tensor iterates[2] = {pair.scratch(2), pair.scratch(2)};
  with_real(flow, [&](auto zero) {
    using T = decltype(zero);
    const auto read = [](const Tensor& tensor) { return planes<const T>(tensor); };
    const auto run = [&](const auto& body) { launch.pixels(pair.frames, height, width, 1, body); };
    const QuadImage<T> to = pair.image<T>(pair.second);
    launch.pixels(pair.frames, height, strips(width), 0,
                  AlignFrames<T>{pair.image<T>(pair.first), to, read(pair.flow), planes<T>(aligned)});
    run(FlowTies<T>{read(pair.flow), read(stiffness), planes<T>(ties)});
    run(FlowSystem<T>{read(aligned), read(pair.flow), read(ties), to, planes<T>(system), T(texture)});
    Planes<const T> current = read(pair.flow), previous = current;
    double momentum = 1;
    for (int64_t step = 0; step < steps; ++step) {
      run(RelaxFlow<T>{read(system), read(ties), current, previous, planes<T>(iterates[step % 2]), T(momentum)});
      previous = current, current = read(iterates[step % 2]);
      momentum = 1 / (1 - (step ? 0.24 * momentum : 0.48));  // Chebyshev's sequence for a spectral radius of 0.98.
    }
  });
  return iterates[(steps - 1) % 2];
}

}  // namespace
}  // namespace torchsal
