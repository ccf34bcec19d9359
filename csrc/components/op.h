#pragma once

#include "kernel.h"

namespace torchsal {
namespace {

Tensor components(Tensor classes, bool corners) {
  const Launcher launch(classes);
  classes = checked("classes", classes, {kAny, kAny, kAny}, ScalarType::Int, classes);
  const Shape shape = {classes.size(0), classes.size(1), classes.size(2)};
  TS_REQUIRE(shape[1] * shape[2] <= INT_MAX / 2, "classes must have under 2^30 pixels, got ", describe(shape));
  const Tensor roots = empty(classes, shape), parents = empty(classes, shape);
  using Body = std::conditional_t<kOnGpu, Components, ComponentsByRuns>;
  launch.teams(shape[0], Body{planes<const int>(classes), planes<int>(roots), planes<int>(parents), corners});
  return roots;
}

}  // namespace
}  // namespace torchsal
