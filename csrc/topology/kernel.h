// Exact assignment of a few constraints (rows) to distinct ring members (columns). A row stays unmatched, at a
// fixed cost, only where the valid columns are too few.
#pragma once

#include "../assignment/kernel.h"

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
template <class T, int Rows> struct SubsetMatching {
  static_assert(Rows <= 3);
  static constexpr int kSubsets = 1 << Rows;
  RingCosts<T> in;
  T* out;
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
    V least[kSubsets];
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
          if (s >> r & 1) least[s] = lesser<V>(least[s ^ 1 << r] + cost[r], least[s]);
        }
      }
    }
    const int matched = lesser(valid, Rows);
    V best = V{} + T(INFINITY);
    TS_UNROLL for (int s = 0; s < kSubsets; ++s) {
      if ((s & 1) + (s >> 1 & 1) + (s >> 2 & 1) == matched) best = lesser<V>(least[s], best);
    }
    store<V>(out + target * in.patterns + pattern, best + unmatched * T(Rows - matched));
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

}  // namespace
}  // namespace torchsal
