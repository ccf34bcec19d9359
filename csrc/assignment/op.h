#pragma once

#include "kernel.h"

namespace torchsal {
namespace {

void check_rows(int64_t rows) {
  TS_REQUIRE(rows >= 1 && rows <= kMaxRows, "expected 1 to ", kMaxRows, " rows to match, got ", rows);
}

Tensor assign(Tensor costs) {
  const Launcher launch(costs);
  costs = checked("costs", costs, {kAny, kAny, kAny});
  check_rows(costs.size(1));
  const Tensor chosen = empty(costs, {costs.size(0), costs.size(1)}, ScalarType::Int);
  with_real(costs, [&](auto zero) {
    using T = decltype(zero);
    launch.items(costs.size(0), Assign<T>{planes<const T>(costs), data<int>(chosen)});
  });
  return chosen;
}

}  // namespace
}  // namespace torchsal
