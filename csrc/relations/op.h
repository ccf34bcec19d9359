#pragma once

#include "kernel.h"

namespace torchsal {
namespace {

Tensor relations(Tensor states, Tensor first, Tensor second) {
  const Launcher launch(states);
  states = checked("states", states, {kAny, kSpans, kStateColumns});
  first = checked("first", first, {kAny}, ScalarType::Long, states);
  const int64_t rows = states.size(0), pairs = first.size(0);
  second = checked("second", second, {pairs}, ScalarType::Long, states);
  TS_REQUIRE(rows > 0 || pairs == 0, "states must have a row, got ", describe(states.sizes()));
  const Tensor out = empty(states, {pairs, kRelations});
  with_real(states, [&](auto zero) {
    using T = decltype(zero);
    launch.items(pairs, Relations<T>{data<const TrackState<T>>(states), data<const int64_t>(first),
                                     data<const int64_t>(second), data<T>(out), rows});
  });
  return out;
}

}  // namespace
}  // namespace torchsal
