#pragma once

#include "kernel.h"

namespace torchsal {
namespace {

// A filter's sweeps: along the rows, then the columns, for each pass.
struct Sweeps {
  Tensor image, links;
  Shape shape;
  int64_t count;

  Sweeps(const Tensor& pictures, const Tensor& ties, int64_t passes)
      : image(checked("image", pictures, {kAny, kAny, kAny, kAny})), shape(shape_of(image)), count(2 * passes) {
    links = checked("links", ties, {shape[0], 2, shape[2], shape[3]}, image);
    TS_REQUIRE(passes > 0 && passes < INT_MAX / 2, "passes must be positive, got ", passes);
  }

  template <class T> SmoothingPass<T> pass(int64_t sweep, const Tensor& from, const Tensor& to) const {
    return {planes<const T>(from), planes<T>(to), planes<const T>(links), int(shape[1]), int(sweep / 2)};
  }

  template <class T> void run(const Launcher& launch, int64_t sweep, const Tensor& from, const Tensor& to) const {
    if (sweep % 2)
      return launch.items(shape[0] * shape[1] * strips(shape[3]), SmoothColumns<T>{pass<T>(sweep, from, to)});
    launch.groups(shape[0] * shape[1] * shape[2], SmoothRows<T>{pass<T>(sweep, from, to)});
  }
};

Tensor smooth(Tensor image, Tensor links, int64_t passes) {
  const Launcher launch(image);
  const Sweeps sweeps(image, links, passes);
  const Tensor out = empty(image, sweeps.shape);
  if (out.numel() == 0) return out;
  with_real(image, [&](auto zero) {
    using T = decltype(zero);
    for (int64_t sweep = 0; sweep < sweeps.count; ++sweep)
      sweeps.run<T>(launch, sweep, sweep ? out : sweeps.image, out);
  });
  return out;
}

std::tuple<Tensor, Tensor> smooth_backward(Tensor image, Tensor links, int64_t passes, Tensor gradient) {
  const Launcher launch(image);
  const Sweeps sweeps(image, links, passes);
  const Shape& shape = sweeps.shape;
  const Tensor by_image = torch::stable::clone(checked("gradient", gradient, shape, image));
  const Tensor by_links = zeros(image, shape_of(sweeps.links)), there = empty(image, {shape[0], shape[2], shape[3]});
  if (by_image.numel() == 0) return {by_image, by_links};
  with_real(image, [&](auto zero) {
    using T = decltype(zero);
    std::vector<Tensor> stages{sweeps.image};
    for (int64_t sweep = 0; sweep < sweeps.count; ++sweep) {
      stages.push_back(empty(image, shape));
      sweeps.run<T>(launch, sweep, stages[sweep], stages[sweep + 1]);
    }
    for (int64_t sweep = sweeps.count; sweep-- > 0;) {
      launch.items(shape[0] * shape[2 + sweep % 2],
                   SmoothingAdjoint<T>{sweeps.pass<T>(sweep, stages[sweep], stages[sweep + 1]), planes<T>(by_image),
                                       planes<T>(by_links), planes<T>(there), sweep % 2 == 1});
    }
  });
  return {by_image, by_links};
}

}  // namespace
}  // namespace torchsal
