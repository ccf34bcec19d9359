// Runs the kernels whose threads cooperate, for ThreadSanitizer.
#include "device.h"

#include "../../csrc/assignment/kernel.h"
#include "../../csrc/components/kernel.h"
#include "../../csrc/flow_refine/relax.h"
#include "../../csrc/pool/kernel.h"
#include "../../csrc/rpca/kernel.h"
#include "../../csrc/smooth/kernel.h"
#include "../../csrc/surface/kernel.h"

using namespace torchsal;

// One thread, for the answer that a block must repeat.
struct Alone {
  static constexpr int lane = 0, lanes = 1, group = 0, groups = 1;
  int thread() const { return 0; }
  int threads() const { return 1; }
  void sync() const {}
  int group_sum(int value) const { return value; }
  Ranked least(Ranked own) const { return own; }
};

// Two tables with ties, forbidden rows, and more rows than allowed columns.
template <bool Fits> bool assigns_as_one_thread_does(int threads) {
  constexpr int count = 2, rows = 18, columns = 70, bytes = matching_bytes(rows, columns);
  std::vector<float> costs(count * rows * columns);
  for (int i = 0; i < count * rows * columns; ++i) {
    costs[i] = i % columns % 6 || i / columns % 7 == 3 ? INFINITY : std::round(4 * std::sin(i * i + 1.0));
  }
  std::vector<int> found(count * rows), expected(found);
  std::vector<char> scratch(count * bytes);
  Assign<float, Fits> body{{costs.data(), rows, columns}, false, found.data(), nullptr, scratch.data(), bytes};
  emulate<true>(dim3(1), threads, [&] { blocks_kernel(count, body); }, bytes);
  body.chosen = expected.data();
  for (int i = 0; i < count; ++i) body.run(i, Alone{}, scratch.data());
  return found == expected && std::count(found.begin(), found.end(), -1) == count * (rows - 12);
}

int main() {
  if (!assigns_as_one_thread_does<true>(96) || !assigns_as_one_thread_does<false>(32)) return 1;
  constexpr int rows = 5, width = 40;
  std::vector<double> matrix(rows * width);
  std::vector<int> labels(rows * width);
  for (int i = 0; i < rows * width; ++i) matrix[i] = std::sin(i * i + 1.0), labels[i] = i % width / 3 % 2;

  emulate<true>(dim3(1), Device::kTeam, [&] { teams_kernel(1, OrthogonalRows{{matrix.data(), rows, width}}); });
  double product = 0;
  for (int i = 0; i < width; ++i) product += matrix[i] * matrix[width + i];

  Bounds bounds[2];
  for (int i = 0; i < 2; ++i) ClearBounds{bounds}(i);
  emulate<true>(dim3(1), Device::kTeam, [&] { teams_kernel(1, FindBounds{{labels.data(), rows, width}, bounds, 2}); });

  std::vector<int> comb(rows * width), roots(rows * width), parents(rows * width);
  for (int i = 0; i < rows * width; ++i) comb[i] = labels[i] || i >= (rows - 1) * width;
  const Components components{{comb.data(), rows, width}, {roots.data(), rows, width}, {parents.data(), rows, width}};
  emulate<true>(dim3(1), Device::kTeam, [&] { teams_kernel(1, components); });

  // A flow that solves its system stays, a flat row stays flat, and a constant is fitted by itself.
  std::vector<float> ones(5 * rows * width, 1), zeros(2 * rows * width), flow(zeros), spare(zeros), system(ones);
  const RelaxFlow<float> step{system.data(), zeros.data(), ones.data(), ones.data(), flow.data(), rows, width, 1};
  std::fill_n(system.begin() + rows * width, rows * width, 0);
  emulate<true>(dim3(1), Device::kTeam, [&] { teams_kernel(1, RelaxFrames<float>{step, spare.data(), 3}); });
  const std::vector<float> links(2 * rows * width, 0.5);
  const SmoothingPass<float> pass{
      {flow.data(), rows, width}, {flow.data(), rows, width}, {links.data(), rows, width}, 1, 1};
  emulate<true>(dim3(1), Device::kGroups * kWarp, [&] { groups_kernel(rows, SmoothRows<float>{pass}); });
  std::vector<double> scratch(4 * width), fits(12), constant(2 * width, 1);
  const FitQuadratic<double> fit{
      matrix.data(), constant.data(), constant.data(), scratch.data(), fits.data(), width, 1, 2, 1, 1e-4, 0.05};
  emulate<true>(dim3(1), Device::kGroups * kWarp, [&] { groups_kernel(2, fit); });
  if (std::fabs(flow[width + 33] - 1) > 1e-5 || std::fabs(fits[6] - 1) > 1e-3) return 1;
  if (roots[0] != -1 || roots[width - 1] != 3) return 1;
  return !(std::fabs(product) < 1e-9 && bounds[1].left == 3 && bounds[0].right == 38 && bounds[0].bottom == 4);
}
