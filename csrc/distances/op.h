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

Tensor link_distances(Tensor points, Tensor links) {
  const Launcher launch(points);
  points = checked("points", points, {kAny, kAny, kAny});
  links = checked("links", links, {points.size(0), points.size(1), kAny}, ScalarType::Long, points);
  const Tensor out = empty(points, {links.size(0), links.size(1), links.size(2)});
  with_real(points, [&](auto zero) {
    using T = decltype(zero);
    launch.pixels(out.size(0), out.size(1), out.size(2), 0,
                  LinkDistances<T>{planes<const T>(points), planes<const int64_t>(links), planes<T>(out)});
  });
  return out;
}

}  // namespace
}  // namespace torchsal
