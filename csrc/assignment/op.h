#pragma once

#include "kernel.h"

namespace torchsal {
namespace {

Tensor assign(Tensor costs) {
  const Launcher launch(costs);
  TS_REQUIRE(costs.dim() >= 2, "costs must have shape (..., rows, columns), got ", describe(costs.sizes()));
  costs = checked("costs", costs, Shape(costs.dim(), kAny));
  Shape shape = shape_of(costs);
  const int64_t columns = shape.back();
  shape.pop_back();
  const Tensor chosen = empty(costs, shape, ScalarType::Int);
  const int64_t rows = shape.back(), count = rows ? chosen.numel() / rows : 0;
  const bool small = rows <= kMaxRows && rows * columns <= kMaxSmallPairs;
  const Tensor flags = empty(costs, {small ? count : 0}, ScalarType::Bool);
  // A row that finds no free column has searched them all, so the shorter side serves as the rows.
  const bool tall = rows > columns;
  const Tensor wide = tall ? torch::stable::contiguous(torch::stable::transpose(costs, -2, -1)) : costs;
  const int64_t longer = std::max(rows, columns), bytes = matching_bytes(std::min(rows, columns), longer);
  with_real(costs, [&](auto zero) {
    using T = decltype(zero);
    const Planes<const T> tables = planes<const T>(wide);
    int* out = data<int>(chosen);
    bool* solved = small ? data<bool>(flags) : nullptr;
    if (small) launch.items(count, AssignSmall<T>{planes<const T>(costs), out, solved});
    if (bytes <= Launcher::kSharedBytes) {
      return launch.blocks(count, longer, bytes, Assign<T, true>{tables, tall, out, solved, nullptr, bytes});
    }
    const Tensor scratch = empty(costs, {count, bytes}, ScalarType::Byte);
    launch.blocks(count, longer, 0, Assign<T, false>{tables, tall, out, solved, data<char>(scratch), bytes});
  });
  return chosen;
}

}  // namespace
}  // namespace torchsal
