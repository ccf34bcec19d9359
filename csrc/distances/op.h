#pragma once

#include "kernel.h"

namespace torchsal {
namespace {

Tensor distances(Tensor first, Tensor second) {
  const Launcher launch(first);
  first = checked("first", first, {kAny, kAny, kAny});
  second = checked("second", second, {first.size(0), kAny, first.size(2)}, first);
  const int64_t count = first.size(0), rows = first.size(1), columns = second.size(1), features = first.size(2);
  const Tensor turned = empty(first, {count, features, columns}), out = empty(first, {count, rows, columns});
  with_real(first, [&](auto zero) {
    using T = decltype(zero);
    launch.pixels(count, features, columns, 0, Transpose<T>{planes<const T>(second), planes<T>(turned)});
    launch.pixels(count, rows, strips(columns), 0,
                  PairDistances<T>{planes<const T>(first), planes<const T>(turned), planes<T>(out)});
  });
  return out;
}

}  // namespace
}  // namespace torchsal
