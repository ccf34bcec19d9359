#pragma once

#include "kernel.h"

namespace torchsal {
namespace {

std::tuple<Tensor, Tensor> sparse_step(Tensor matrix, Tensor shifted, Tensor low_rank, Tensor thresholds,
                                       double decay) {
  const Launcher launch(matrix);
  matrix = checked("matrix", matrix, {kAny, kAny, kAny});
  const Shape shape{matrix.size(0), matrix.size(1), matrix.size(2)};
  shifted = checked("shifted", shifted, shape, matrix);
  low_rank = checked("low_rank", low_rank, shape, matrix);
  thresholds = checked("thresholds", thresholds, {shape[0]}, matrix);
  const Tensor sparse = empty(matrix, shape), next = empty(matrix, shape);
  with_real(matrix, [&](auto zero) {
    using T = decltype(zero);
    launch.pixels(shape[0], shape[1], shape[2], 0,
                  SparseStep<T>{planes<const T>(matrix), planes<const T>(shifted), planes<const T>(low_rank),
                                data<T>(thresholds), planes<T>(sparse), planes<T>(next), T(decay)});
  });
  return {sparse, next};
}

Tensor orthogonal_rows(Tensor matrix) {
  const Launcher launch(matrix);
  const Tensor source = checked("matrix", matrix, {kAny, kAny, kAny}, ScalarType::Double, matrix);
  Tensor out = empty(source, {source.size(0), source.size(1), source.size(2)});
  if (out.numel() == 0) return out;
  torch::stable::copy_(out, source);
  ++launches;
  launch.teams(out.size(0), OrthogonalRows{planes<double>(out)});
  return out;
}

}  // namespace
}  // namespace torchsal
