// Exact assignment of a few constraints (rows) to distinct ring members (columns). A row stays unmatched, at a
// fixed cost, only where the valid columns are too few.
#pragma once

#include "../assignment/small.h"

namespace torchsal {
namespace {

// The costs of one matching, computed as they are read: distance[ring[column], row, pattern] * gate[column].
template <class T> struct RingCosts {
  const T* distances;  // (frames, superpixels, rows, patterns)
  const int* rings;    // (frames, targets, columns); an entry outside [0, superpixels) is padding
  const T* gates;      // (frames, targets, columns)
  int superpixels, rows, patterns, targets, columns;

  TS_FN const T* frame(int64_t target) const { return distances + target / targets * superpixels * rows * patterns; }
  TS_FN T gate(int64_t target, int column) const { return gates[target * columns + column]; }
  TS_FN int member(int64_t target, int column) const {
    const int index = rings[target * columns + column];
    return index < superpixels ? index : -1;
  }
};

// The least cost alone, by dynamic programming over the subsets of rows. It has no branch that depends on a cost,
// so patterns fill the vector lanes, or a warp, and the table stays in registers.
// If it `Names` the columns in place of the cost, each entry of the table carries them as the digits of a number.
template <class T, int Rows, bool Names = false> struct SubsetMatching {
  static_assert(Rows <= 3);
  static constexpr int kSubsets = 1 << Rows, kMostNamed = 255;
  RingCosts<T> in;
  std::conditional_t<Names, int, T>* out;
  T unmatched;

  // On the CPU one call takes all the patterns of a target.
  TS_FN void operator()(int64_t i) const {
    if (kStrip == 1) return solve<1>(i / in.patterns, i % in.patterns);
    int pattern = 0;
    for (; pattern + kVector <= in.patterns; pattern += kVector) solve<kVector>(i, pattern);
    for (; pattern < in.patterns; ++pattern) solve<1>(i, pattern);
  }

  template <int Count> TS_FN void solve(int64_t target, int pattern) const {
    using V = Lanes<T, Count>;
    V least[kSubsets], names[kSubsets] = {};
    TS_UNROLL for (int s = 0; s < kSubsets; ++s) least[s] = V{} + (s ? T(INFINITY) : T(0));
    int valid = 0;
    const T* frame = in.frame(target) + pattern;
    for (int column = 0; column < in.columns; ++column) {
      const int index = in.member(target, column);
      if (index < 0) continue;
      ++valid;
      V cost[Rows];
      TS_UNROLL for (int r = 0; r < Rows; ++r) {
        cost[r] = load<V>(frame + (int64_t(index) * Rows + r) * in.patterns) * in.gate(target, column);
      }
      TS_UNROLL for (int s = kSubsets - 1; s > 0; --s) {  // Downwards, so that a column serves one row only.
        TS_UNROLL for (int r = 0; r < Rows; ++r) {
          if (!(s >> r & 1)) continue;
          const V through = least[s ^ 1 << r] + cost[r];
          if (Names) names[s] = through < least[s] ? names[s ^ 1 << r] + T((column + 1) << 8 * r) : names[s];
          least[s] = lesser<V>(through, least[s]);
        }
      }
    }
    const int matched = lesser(valid, Rows);
    V best = V{} + T(INFINITY), name = {};
    TS_UNROLL for (int s = 0; s < kSubsets; ++s) {
      if ((s & 1) + (s >> 1 & 1) + (s >> 2 & 1) != matched) continue;
      if (Names) name = least[s] < best ? names[s] : name;
      best = lesser<V>(least[s], best);
    }
    const int64_t first = target * in.patterns + pattern;
    if constexpr (Names) {
      T numbers[Count];
      store(numbers, name);
      for (int i = 0; i < Count; ++i) {
        TS_UNROLL for (int r = 0; r < Rows; ++r) out[(first + i) * Rows + r] =
            (int(numbers[i]) >> 8 * r & kMostNamed) - 1;
      }
    } else {
      store<V>(out + first, best + unmatched * T(Rows - matched));
    }
  }
};

// The column of each row, or -1, for any number of rows, and the cost.
template <class T> struct RingMatching {
  RingCosts<T> in;
  T* cost;       // (frames, targets, patterns), or null
  int* columns;  // (frames, targets, patterns, rows), or null
  T unmatched;

  TS_FN void operator()(int64_t i) const {
    const int64_t target = i / in.patterns;
    const T* frame = in.frame(target) + i % in.patterns;
    const auto price = [&](int row, int column) {
      const int64_t index = in.member(target, column);
      return index < 0 ? T(INFINITY) : frame[(index * in.rows + row) * in.patterns] * in.gate(target, column);
    };
    int chosen[kMaxRows];
    hungarian<T>(in.rows, in.columns, price, chosen);
    T total = 0;
    for (int row = 0; row < in.rows; ++row) {
      total += chosen[row] < 0 ? unmatched : price(row, chosen[row]);
      if (columns) columns[i * in.rows + row] = chosen[row];
    }
    if (cost) cost[i] = total;
  }
};

// Adds each matching's gradient to the distances that it chose. One call owns a strip of patterns in one frame.
template <class T> struct MatchingAdjoint {
  RingCosts<T> in;
  const int* columns;
  const T* gradient;
  T* by_distances;

  TS_FN void operator()(int64_t i) const {
    const int groups = (in.patterns + kStrip - 1) / kStrip, first = i % groups * kStrip;
    const int64_t frame = i / groups;
    for (int64_t target = frame * in.targets; target < (frame + 1) * in.targets; ++target) {
      for (int pattern = first; pattern < lesser(first + kStrip, in.patterns); ++pattern) {
        const int64_t matching = target * in.patterns + pattern;
        for (int row = 0; row < in.rows; ++row) {
          const int column = columns[matching * in.rows + row];
          if (column < 0) continue;
          const int64_t distance = ((frame * in.superpixels + in.member(target, column)) * in.rows + row) * in.patterns;
          by_distances[distance + pattern] += gradient[matching] * in.gate(target, column);
        }
      }
    }
  }
};

}  // namespace
}  // namespace torchsal
