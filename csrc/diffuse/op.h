#pragma once

#include "kernel.h"

namespace torchsal {
namespace {

Tensor diffuse(Tensor source, Tensor links, Tensor weights, Tensor schedule) {
  const Launcher launch(source);
  source = checked("source", source, {kAny, 2});
  links = checked("links", links, {source.size(0), kAny}, ScalarType::Int, source);
  const int nodes = links.size(0), degree = links.size(1);
  weights = checked("weights", weights, {nodes, degree}, source);
  schedule = checked("schedule", schedule, {kAny, 3}, source);
  const int64_t steps = schedule.size(0);
  TS_REQUIRE(steps > 0, "the schedule must have a step");
  const Tensor iterates[2] = {empty(source, {nodes, 2}), empty(source, {nodes, 2})};
  with_real(source, [&](auto zero) {
    using T = decltype(zero);
    const T *current = data<T>(source), *previous = nullptr;
    for (int64_t step = 0; step < steps; ++step) {
      T* next = data<T>(iterates[step % 2]);
      launch.items(nodes, DiffuseStep<T>{data<int>(links), data<T>(weights), data<T>(source), current, previous, next,
                                         nodes, degree, data<T>(schedule) + 3 * step});
      previous = current, current = next;
    }
  });
  return iterates[(steps - 1) % 2];
}

}  // namespace
}  // namespace torchsal
