#pragma once

#include "kernel.h"

namespace torchsal {
namespace {

Tensor shortest_paths(Tensor start, Tensor links, Tensor costs, int64_t hops, bool bottleneck) {
  const Launcher launch(start);
  start = checked("start", start, {kAny, kAny});
  links = checked("links", links, {start.size(0), start.size(1), kAny}, ScalarType::Long, start);
  costs = checked("costs", costs, shape_of(links), start);
  TS_REQUIRE(hops > 0 && hops <= INT_MAX, "hops must be positive, got ", hops);
  const Tensor iterates[2] = {empty(start, shape_of(start)), empty(start, shape_of(start))};
  with_real(start, [&](auto zero) {
    using T = decltype(zero);
    launch.teams(start.size(0), ShortestPaths<T>{data<T>(start),
                                                 planes<const int64_t>(links),
                                                 planes<const T>(costs),
                                                 {data<T>(iterates[0]), data<T>(iterates[1])},
                                                 int(hops),
                                                 bottleneck});
  });
  return iterates[(hops - 1) % 2];
}

}  // namespace
}  // namespace torchsal
