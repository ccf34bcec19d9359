#pragma once

#include "kernel.h"

namespace torchsal {
namespace {

Tensor fit_quadratic(Tensor places, Tensor values, Tensor weights, int64_t iterations, double stiffness, double noise,
                     int64_t convex) {
  const Launcher launch(places);
  places = checked("places", places, {kAny, kAny, 2});
  const int64_t problems = places.size(0), points = places.size(1);
  values = checked("values", values, {problems, points, kAny}, places);
  weights = checked("weights", weights, {problems, points}, places);
  const int channels = values.size(2);
  TS_REQUIRE(points > 0 && channels > 0, "values must not be empty, got ", describe(values.sizes()));
  TS_REQUIRE(iterations > 0 && iterations <= INT_MAX, "iterations must be positive, got ", iterations);
  const Tensor fits = empty(places, {problems, 6, channels});
  const Tensor scratch = empty(places, {problems, 2, points}, ScalarType::Double);
  with_real(places, [&](auto zero) {
    using T = decltype(zero);
    launch.groups(problems, FitQuadratic<T>{data<T>(places), data<T>(values), data<T>(weights), data<double>(scratch),
                                            data<T>(fits), int(points), channels, int(iterations),
                                            int(std::clamp<int64_t>(convex, 0, iterations)), stiffness, noise});
  });
  return fits;
}

}  // namespace
}  // namespace torchsal
