#pragma once

#include "kernel.h"

namespace torchsal {
namespace {

struct Topology {
  Tensor distances, rings, gates;
  int64_t frames, targets, patterns, rows;

  Topology(const Tensor& d, const Tensor& r, const Tensor& g)
      : distances(checked("distances", d, {kAny, kAny, kAny, kAny})) {
    rings = checked("rings", r, {d.size(0), kAny, kAny}, ScalarType::Int, d);
    gates = checked("gates", g, {d.size(0), r.size(1), r.size(2)}, d);
    frames = d.size(0), targets = r.size(1), patterns = d.size(3), rows = d.size(2);
    TS_REQUIRE(rows >= 1 && rows <= kMaxRows, "expected 1 to ", kMaxRows, " rows to match, got ", rows);
  }

  template <class T> RingCosts<T> costs() const {
    return {data<T>(distances), data<int>(rings), data<T>(gates), int(distances.size(1)),
            int(rows),          int(patterns),    int(targets),   int(rings.size(2))};
  }
};

Tensor topology_cost(Tensor distances, Tensor rings, Tensor gates, double unmatched) {
  const Launcher launch(distances);
  const Topology in(distances, rings, gates);
  const Tensor out = empty(distances, {in.frames, in.targets, in.patterns});
  with_real(distances, [&](auto zero) {
    using T = decltype(zero);
    const RingCosts<T> costs = in.costs<T>();
    const int64_t calls = kStrip == 1 ? out.numel() : in.frames * in.targets;
    switch (in.rows) {
      case 1: return launch.items(calls, SubsetMatching<T, 1>{costs, data<T>(out), T(unmatched)});
      case 2: return launch.items(calls, SubsetMatching<T, 2>{costs, data<T>(out), T(unmatched)});
      case 3: return launch.items(calls, SubsetMatching<T, 3>{costs, data<T>(out), T(unmatched)});
      default: return launch.items(out.numel(), RingMatching<T>{costs, data<T>(out), nullptr, T(unmatched)});
    }
  });
  return out;
}

Tensor topology_columns(Tensor distances, Tensor rings, Tensor gates) {
  const Launcher launch(distances);
  const Topology in(distances, rings, gates);
  const Tensor out = empty(rings, {in.frames, in.targets, in.patterns, in.rows});
  with_real(distances, [&](auto zero) {
    using T = decltype(zero);
    using Subsets = SubsetMatching<T, 3, true>;
    if (in.rows == 3 && in.rings.size(2) <= Subsets::kMostNamed) {
      return launch.items(in.frames * in.targets * (kStrip == 1 ? in.patterns : 1),
                          Subsets{in.costs<T>(), data<int>(out), 0});
    }
    launch.items(in.frames * in.targets * in.patterns, RingMatching<T>{in.costs<T>(), nullptr, data<int>(out), 0});
  });
  return out;
}

// Returns the gradient of `topology_cost` for the distances.
Tensor topology_backward(Tensor distances, Tensor rings, Tensor gates, Tensor gradient) {
  const Launcher launch(distances);
  const Topology in(distances, rings, gates);
  gradient = checked("gradient", gradient, {in.frames, in.targets, in.patterns}, distances);
  const Tensor columns = topology_columns(in.distances, in.rings, in.gates),
               out = zeros(distances, shape_of(distances));
  with_real(distances, [&](auto zero) {
    using T = decltype(zero);
    launch.items(in.frames * strips(in.patterns),
                 MatchingAdjoint<T>{in.costs<T>(), data<int>(columns), data<T>(gradient), data<T>(out)});
  });
  return out;
}

}  // namespace
}  // namespace torchsal
