#pragma once

#include "../common/frame_pair.h"
#include "kernel.h"

namespace torchsal {
namespace {

// Whether a team for each frame beats a launch for each step. A few large frames would leave most of a GPU idle.
bool suits_teams(int64_t frames, int pixels) { return pixels <= 2048 || frames >= (pixels <= 32768 ? 4 : 64); }

Tensor flow_refine(Tensor first, Tensor second, Tensor flow, Tensor stiffness, double texture, int64_t steps) {
  const Launcher launch(flow);
  const FramePair pair(first, second, flow);
  const int height = pair.height, width = pair.width;
  stiffness = checked("stiffness", stiffness, {pair.frames, 2, height, width}, flow);
  TS_REQUIRE(steps > 0 && steps <= INT_MAX, "steps must be positive, got ", steps);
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
    RelaxFlow<T> step{
        data<T>(system), data<T>(ties), data<T>(pair.flow), data<T>(pair.flow), data<T>(iterates[0]), height, width, 1};
    if (suits_teams(pair.frames, height * width)) {
      return launch.teams(pair.frames, RelaxFrames<T>{step, data<T>(iterates[1]), int(steps)});
    }
    for (int64_t number = 0; number < steps; ++number) {
      run(step);
      step.previous = step.current, step.current = step.next, step.next = data<T>(iterates[(number + 1) % 2]);
      step.momentum = momentum_after(number, step.momentum);
    }
  });
  return iterates[(steps - 1) % 2];
}

// Returns the gradients of the system, the ties and the first flow.
std::tuple<Tensor, Tensor, Tensor> flow_relax_backward(Tensor system, Tensor ties, Tensor flow, int64_t steps,
                                                       Tensor gradient) {
  const Launcher launch(system);
  system = checked("system", system, {kAny, 5, kAny, kAny});
  const int height = system.size(2), width = system.size(3);
  const Shape shape{system.size(0), 2, height, width};
  ties = checked("ties", ties, shape, system), gradient = checked("gradient", gradient, shape, system);
  TS_REQUIRE(steps > 0, "steps must be positive, got ", steps);
  TS_REQUIRE(int64_t(height) * width <= INT_MAX / 8, "frames must have under 2^28 pixels, got ", describe(shape));
  std::vector<Tensor> iterates{checked("flow", flow, shape, system)};
  const Tensor by_system = zeros(system, shape_of(system)), by_ties = zeros(system, shape);
  const Tensor outputs[2] = {empty(system, shape), empty(system, shape)},
               sides[2] = {zeros(system, shape), zeros(system, shape)};
  with_real(system, [&](auto zero) {
    using T = decltype(zero);
    const auto run = [&](const auto& body) { launch.pixels(shape[0], height, width, 1, body); };
    const T *blocks = data<T>(system), *tied = data<T>(ties);
    std::vector<T> momenta{1};
    for (int64_t n = 0; n + 1 < steps; ++n) {
      iterates.push_back(empty(system, shape));
      run(RelaxFlow<T>{blocks, tied, data<T>(iterates[n]), data<T>(iterates[n - (n > 0)]), data<T>(iterates[n + 1]),
                       height, width, momenta[n]});
      momenta.push_back(momentum_after(n, momenta[n]));
    }
    for (int64_t n = steps; n >= 0; --n) {  // Iterate n is the output of step n - 1.
      T *output = data<T>(outputs[n % 2]), *side = data<T>(sides[n % 2]);
      const bool among_last = n + 2 > steps;
      const T kept = among_last ? T(n == steps) : 1 - momenta[n + 1], momentum = n > 0 ? momenta[n - 1] : 0;
      run(RelaxAdjoint<T>{blocks, tied, data<T>(sides[(n + 1) % 2]), among_last ? data<T>(gradient) : output, output,
                          side, height, width, kept, momentum});
      if (n == 0) break;
      run(RelaxGradients<T>{blocks, tied, data<T>(iterates[n - 1]), output, side, data<T>(by_system), data<T>(by_ties),
                            height, width, momentum});
    }
  });
  return {by_system, by_ties, outputs[0]};
}

}  // namespace
}  // namespace torchsal
