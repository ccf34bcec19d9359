#pragma once

#include "../common/frame_pair.h"
#include "kernel.h"

namespace torchsal {
namespace {

std::pair<Tensor, Tensor> search(const Tensor& first, const Tensor& second, const Tensor& flow, Tensor proposals,
                                 double ceiling) {
  const Launcher launch(flow);
  const FramePair pair(first, second, flow);
  proposals = checked("proposals", proposals, {kAny, 6}, flow);
  const int count = proposals.size(0), height = pair.height, width = pair.width;
  TS_REQUIRE(count > 0, "there must be a proposal");
  const Tensor costs = pair.scratch(count), sums = pair.scratch(count), out = pair.scratch(2);
  const Tensor choices = empty(flow, {pair.frames, height, width}, ScalarType::Int);
  with_real(flow, [&](auto zero) {
    using T = decltype(zero);
    const Proposals<T> table{planes<const T>(pair.flow), data<Proposal<T>>(proposals), count};
    const QuadImage<T> from = pair.image<T>(pair.first), to = pair.image<T>(pair.second);
    launch.pixels(pair.frames * count, height, strips(width), 0,
                  ProposalCosts<T>{from, to, table, planes<T>(costs), T(ceiling)});
    launch.pixels(pair.frames * count, height, width, 2, WindowRows<T>{planes<const T>(costs), planes<T>(sums)});
    launch.pixels(pair.frames, height, strips(width), 0,
                  BestProposal<T>{planes<const T>(sums), table, to, planes<T>(out), planes<int>(choices)});
  });
  return {out, choices};
}

Tensor flow_search(Tensor first, Tensor second, Tensor flow, Tensor proposals, double ceiling) {
  return search(first, second, flow, proposals, ceiling).first;
}

Tensor flow_choices(Tensor first, Tensor second, Tensor flow, Tensor proposals, double ceiling) {
  return search(first, second, flow, proposals, ceiling).second;
}

}  // namespace
}  // namespace torchsal
