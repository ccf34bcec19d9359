// Runs the kernels whose threads cooperate, for ThreadSanitizer.
#include "device.h"

#include "../../csrc/assignment/kernel.h"
#include "../../csrc/components/kernel.h"
#include "../../csrc/flow_refine/tiles.h"
#include "../../csrc/group_boxes/kernel.h"
#include "../../csrc/pool/kernel.h"
#include "../../csrc/resize/kernel.h"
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

// Six tiles of a GPU's size, against one step after another.
bool tiles_equal_single_steps() {
  constexpr int height = 70, width = 125, area = height * width, steps = 3;
  std::vector<float> system(5 * area), ties(2 * area), current(2 * area), found(2 * area), found_before(2 * area);
  for (int i = 0; i < 5 * area; ++i) system[i] = std::sin(i * 0.7);
  for (int i = 0; i < 2 * area; ++i) {
    const bool leaves_frame = i < area ? i % width == width - 1 : i >= 2 * area - width;
    ties[i] = leaves_frame ? 0 : 0.3 + 0.2 * std::sin(i * 1.3), current[i] = std::cos(i * 2.1);
  }
  std::vector<float> previous(current);
  RelaxFlow<float> step{system.data(), ties.data(), current.data(), previous.data(), found.data(), height, width, 1};
  using Tiles = RelaxTiles<float, 64>;
  const Tiles tiles{step, found_before.data(), {height, Tiles::kHeight, steps}, {width, Tiles::kWidth, steps}, 0,
                    steps};
  emulate<true>(dim3(1), Tiles::kThreads, [&] { blocks_kernel(6, tiles); }, Tiles::kSharedBytes);
  for (int number = 0; number < steps; ++number) {
    step.current = current.data(), step.previous = step.next = previous.data();
    for (int i = 0; i < area; ++i) step.relax<true>(i / width, i % width);
    current.swap(previous), step.momentum = momentum_after(number, step.momentum);
  }
  return found == current && found_before == previous;
}

// Halving five planes that each hold their own number leaves them so.
bool resizes_flat_planes() {
  constexpr int planes = 5, height = 2, width = 50, taps = 4;
  std::vector<float> image(planes * 4 * height * width), out(planes * height * width), weights(taps * (height + width));
  std::vector<int> first(height + width);
  for (size_t i = 0; i < image.size(); ++i) image[i] = i / (4 * height * width);
  const TriangleTaps<float> down{first.data(), weights.data(), 2 * height, height, taps, false};
  const TriangleTaps<float> across{&first[height], &weights[taps * height], 2 * width, width, taps, false};
  for (int i = 0; i < height + width; ++i) BothTaps<float>{down, across}(i);
  const ResizeBoth<float, float> body{
      {image.data(), 2 * height, 2 * width}, {out.data(), height, width}, planes, down, across, 1};
  emulate<true>(dim3(1), Device::kTeam, [&] { blocks_kernel(2 * height, body); }, 2 * width * sizeof(Quad<float>));
  bool flat = true;
  for (size_t i = 0; i < out.size(); ++i) flat &= std::fabs(out[i] - i / (height * width)) < 1e-5;
  return flat;
}

// Five clusters of boxes in turn, whose scores fall from the first box to the last.
bool groups_boxes() {
  constexpr int count = 700, clusters = 5;
  std::vector<float> boxes(4 * count), scores(count), overlaps(count);
  std::vector<int> labels(count);
  for (int i = 0; i < count; ++i) {
    boxes[i] = 20 * (i % clusters) + i % 3, boxes[2 * count + i] = boxes[i] + 10, boxes[3 * count + i] = 10;
    scores[i] = 1 - i / 1000.0f;
  }
  const GroupBoxes<float> body{boxes.data(), scores.data(), overlaps.data(), labels.data(), count, 64, 0.5};
  emulate<true>(dim3(1), Device::kTeam, [&] { teams_kernel(1, body); });
  bool right = true;
  for (int i = 0; i < count; ++i) right &= labels[i] == i % clusters;
  return right;
}

int main() {
  if (!groups_boxes() || !tiles_equal_single_steps() || !resizes_flat_planes()) return 1;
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
  const Components components{
      {comb.data(), rows, width}, {roots.data(), rows, width}, {parents.data(), rows, width}, true};
  emulate<true>(dim3(1), Device::kTeam, [&] { teams_kernel(1, components); });

  // A flat row stays flat, and a constant is fitted by itself.
  std::vector<float> flat(rows * width, 1);
  const std::vector<float> links(2 * rows * width, 0.5);
  const SmoothingPass<float> pass{
      {flat.data(), rows, width}, {flat.data(), rows, width}, {links.data(), rows, width}, 1, 1};
  emulate<true>(dim3(1), Device::kGroups * kWarp, [&] { groups_kernel(rows, SmoothRows<float>{pass}); });
  std::vector<double> scratch(4 * width), fits(12), constant(2 * width, 1);
  const FitQuadratic<double> fit{
      matrix.data(), constant.data(), constant.data(), scratch.data(), fits.data(), width, 1, 2, 1, 1e-4, 0.05};
  emulate<true>(dim3(1), Device::kGroups * kWarp, [&] { groups_kernel(2, fit); });
  if (std::fabs(flat[width + 33] - 1) > 1e-5 || std::fabs(fits[6] - 1) > 1e-3) return 1;
  if (roots[0] != -1 || roots[width - 1] != 3) return 1;
  return !(std::fabs(product) < 1e-9 && bounds[1].left == 3 && bounds[0].right == 38 && bounds[0].bottom == 4);
}
