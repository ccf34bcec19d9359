#pragma once

#include "kernel.h"

namespace torchsal {
namespace {

Tensor assign(Tensor costs) {
  const Launcher launch(costs);
  costs = checked("costs", costs, {kAny, kAny, kAny});
  const Tensor chosen = empty(costs, {costs.size(0), costs.size(1)}, ScalarType::Int);
  const Tensor places = empty(costs, {costs.size(0), 3 * costs.size(2)}, ScalarType::Int);
  const Tensor lengths = empty(costs, {costs.size(0), costs.size(1) + 2 * costs.size(2)}, ScalarType::Double);
  with_real(costs, [&](auto zero) {
    using T = decltype(zero);
    launch.items(costs.size(0),
                 Assign<T>{planes<const T>(costs), data<int>(chosen), data<int>(places), data<double>(lengths)});
  });
  return chosen;
}

}  // namespace
}  // namespace torchsal
