// Runs the kernels whose threads cooperate, for ThreadSanitizer.
#include "device.h"

#include "../../csrc/components/kernel.h"
#include "../../csrc/pool/kernel.h"
#include "../../csrc/rpca/kernel.h"

int main() {
  using namespace torchsal;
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
  if (roots[0] != -1 || roots[width - 1] != 3) return 1;
  return !(std::fabs(product) < 1e-9 && bounds[1].left == 3 && bounds[0].right == 38 && bounds[0].bottom == 4);
}
