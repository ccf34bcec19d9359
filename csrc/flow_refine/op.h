#pragma once

#include "../common/frame_pair.h"
#include "kernel.h"

namespace torchsal {
namespace {

// The CPU's way: a thread takes whole frames, unless a few large ones would leave the other threads idle.
template <class T> Tensor relax_frames(const Launcher& launch, const FramePair& pair, RelaxFlow<T> step, int steps) {
  const Tensor iterates[2] = {pair.scratch(2), pair.scratch(2)};
  const int pixels = pair.height * pair.width;
  step.next = data<T>(iterates[0]);
  if (pixels <= 2048 || pair.frames >= (pixels <= 32768 ? 4 : 64)) {
    launch.teams(pair.frames, RelaxFrames<T>{step, data<T>(iterates[1]), steps});
  } else {
    for (int number = 0; number < steps; ++number) {
      launch.pixels(pair.frames, pair.height, pair.width, 1, step);
      step.previous = step.current, step.current = step.next, step.next = data<T>(iterates[(number + 1) % 2]);
      step.momentum = momentum_after(number, step.momentum);
    }
  }
  return iterates[(steps - 1) % 2];
}

// A GPU's way: a launch takes as many steps as a tile's halo allows, or all if one tile holds the frame.
template <class T> Tensor relax_tiles(const Launcher& launch, const FramePair& pair, RelaxFlow<T> step, int steps) {
  using Tiles = RelaxTiles<T, (RelaxTiles<T, 64>::kSharedBytes <= Launcher::kSharedBytes ? 64 : 16)>;
  const bool one_tile = pair.height <= Tiles::kHeight && pair.width <= Tiles::kWidth;
  const int threads = (std::min(pair.height, Tiles::kHeight) + Tiles::kRun - 1) / Tiles::kRun * Tiles::kWidth;
  Tensor current = pair.flow, previous = pair.flow;
  for (int left = one_tile ? 1 : (steps - 1) / Tiles::kMostHalo + 1, start = 0; left > 0; --left) {
    const int taken = (steps - start) / left;
    const Tensor next = pair.scratch(2), before_next = pair.scratch(left > 1 ? 2 : 0);
    const Tiling down(pair.height, Tiles::kHeight, one_tile ? 0 : taken), across(pair.width, Tiles::kWidth, down.halo);
    step.current = data<T>(current), step.previous = data<T>(previous), step.next = data<T>(next);
    launch.blocks(pair.frames * down.count * across.count, threads, Tiles::kSharedBytes,
                  Tiles{step, left > 1 ? data<T>(before_next) : nullptr, down, across, start, taken});
    for (const int end = start + taken; start < end; ++start) step.momentum = momentum_after(start, step.momentum);
    current = next, previous = before_next;
  }
  return current;
}

template <class T> Tensor relax(const Launcher& launch, const FramePair& pair, const RelaxFlow<T>& step, int steps) {
  if constexpr (kOnGpu) {
    return relax_tiles(launch, pair, step, steps);
  } else {
    return relax_frames(launch, pair, step, steps);
  }
}

Tensor flow_refine(Tensor first, Tensor second, Tensor flow, Tensor stiffness, double texture, int64_t steps) {
  const Launcher launch(flow);
  const FramePair pair(first, second, flow);
  const int height = pair.height, width = pair.width;
  stiffness = checked("stiffness", stiffness, {pair.frames, 2, height, width}, flow);
  TS_REQUIRE(steps > 0 && steps <= INT_MAX, "steps must be positive, got ", steps);
  const Tensor aligned = pair.scratch(8), ties = pair.scratch(2), system = pair.scratch(5);
  Tensor refined;
  with_real(flow, [&](auto zero) {
    using T = decltype(zero);
    const auto read = [](const Tensor& tensor) { return planes<const T>(tensor); };
    const auto run = [&](const auto& body) { launch.pixels(pair.frames, height, width, 1, body); };
    const QuadImage<T> to = pair.image<T>(pair.second);
    launch.pixels(pair.frames, height, strips(width), 0,
                  AlignFrames<T>{pair.image<T>(pair.first), to, read(pair.flow), planes<T>(aligned)});
    run(FlowTies<T>{read(pair.flow), read(stiffness), planes<T>(ties)});
    run(FlowSystem<T>{read(aligned), read(pair.flow), read(ties), to, planes<T>(system), T(texture)});
    const T* start = data<T>(pair.flow);
    refined = relax<T>(launch, pair, {data<T>(system), data<T>(ties), start, start, nullptr, height, width, 1}, steps);
  });
  return refined;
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
