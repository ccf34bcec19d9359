// The Hungarian method for a few rows, with one thread for each problem.
#pragma once

#include "../common/body.h"

namespace torchsal {
namespace {

constexpr int kMaxRows = 8, kMaxSmallPairs = 128;

// Gives each row a distinct column at least total cost, by shortest augmenting paths. Only matched columns have a
// potential, so the state is one slot a row however many columns there are. A column of infinite cost in every row
// is padding; where the others are too few, the rows that are best left out get -1.
template <class T, class Cost> TS_FN void hungarian(int rows, int columns, const Cost& cost, int* chosen) {
  int valid = 0;
  for (int j = 0; j < columns && valid < rows; ++j) valid += cost(0, j) < T(INFINITY);
  const int total = columns + rows - valid;  // Spare columns at no cost take the rows that are left out.
  const auto price = [&](int row, int j) { return j < columns ? cost(row, j) : T(0); };

  int slot_column[kMaxRows], slot_row[kMaxRows], via[kMaxRows];
  T row_potential[kMaxRows], slot_potential[kMaxRows], reach[kMaxRows];
  for (int added = 0; added < rows; ++added) {
    for (int s = 0; s < added; ++s) reach[s] = T(INFINITY), via[s] = -1;
    row_potential[added] = 0;
    int row = added, slot = -1, exit_column = -1, exit_via = -1, settled = 0;
    T base = 0, exit = T(INFINITY);
    while (true) {
      const T offset = base - row_potential[row];
      int free_column = -1;
      T free_price = T(INFINITY);
      for (int j = 0; j < total; ++j) {
        const T p = price(row, j);
        free_column = p < free_price ? j : free_column, free_price = lesser(p, free_price);
      }
      const auto taken = [&](int j) {
        bool found = false;
        for (int s = 0; s < added; ++s) found |= slot_column[s] == j;
        return found;
      };
      if (taken(free_column)) {  // Rare, so the scan above does not ask.
        free_column = -1, free_price = T(INFINITY);
        for (int j = 0; j < total; ++j) {
          if (price(row, j) < free_price && !taken(j)) free_column = j, free_price = price(row, j);
        }
      }
      if (offset + free_price < exit) exit = offset + free_price, exit_column = free_column, exit_via = slot;

      int nearest = -1;
      for (int s = 0; s < added; ++s) {
        if ((settled >> s & 1) || slot_column[s] < 0) continue;
        const T through = offset + price(row, slot_column[s]) - slot_potential[s];
        if (through < reach[s]) reach[s] = through, via[s] = slot;
        if (reach[s] < (nearest < 0 ? exit : reach[nearest])) nearest = s;
      }
      if (nearest < 0) break;
      settled |= 1 << nearest, slot = nearest, row = slot_row[slot], base = reach[slot];
    }
    row_potential[added] = exit;
    for (int s = 0; s < added; ++s) {
      if (settled >> s & 1) row_potential[slot_row[s]] += exit - reach[s], slot_potential[s] -= exit - reach[s];
    }
    slot_column[added] = exit_column, slot_potential[added] = 0;
    slot = added;
    for (int s = exit_via; s >= 0; slot = s, s = via[s]) slot_row[slot] = slot_row[s];
    slot_row[slot] = added;
  }
  for (int s = 0; s < rows; ++s) chosen[slot_row[s]] = slot_column[s] < columns ? slot_column[s] : -1;
}

template <class T> TS_FN bool allowed(T cost) { return std::fabs(cost) < T(INFINITY); }

// Solves the problems that forbid no pair, and marks those that it has solved.
template <class T> struct AssignSmall {
  Planes<const T> costs;
  int* chosen;
  bool* solved;

  TS_FN void operator()(int64_t i) const {
    solved[i] = all_allowed(i);
    if (solved[i]) solve(i);
  }

  TS_FN bool all_allowed(int64_t i) const {
    int forbidden = 0;
    for (int at = 0; at < costs.height * costs.width; ++at) forbidden += !allowed(costs.row(i, 0)[at]);
    return forbidden == 0;
  }

  TS_FN void solve(int64_t i) const {
    if (!kOnGpu && take_cheapest(i)) return;
    const auto cost = [&](int row, int column) { return costs.row(i, row)[column]; };
    hungarian<double>(costs.height, costs.width, cost, chosen + i * costs.height);
  }

  // Gives each row its cheapest column, in vector steps. Returns whether those differ, and so are the answer.
  TS_FN bool take_cheapest(int64_t i) const {
    using V = Lanes<T, kVector>;
    const int width = costs.width;
    if (width < kVector) return false;
    const auto least_of = [](V values) {
      T lanes[kVector];
      store(lanes, values);
      TS_UNROLL for (int lane = 1; lane < kVector; ++lane) lanes[0] = lesser(lanes[lane], lanes[0]);
      return lanes[0];
    };
    T order[kVector];
    TS_UNROLL for (int lane = 0; lane < kVector; ++lane) order[lane] = lane;
    int* columns = chosen + i * costs.height;
    bool distinct = true;
    for (int row = 0; row < costs.height && distinct; ++row) {
      V least = V{} + T(INFINITY), place = V{};
      for (int j = 0; j < width; j += kVector) {
        const int at = lesser(j, width - kVector);
        const V prices = load<V>(costs.row(i, row) + at);
        place = prices < least ? load<V>(order) + T(at) : place, least = lesser(prices, least);
      }
      const T price = least_of(least);
      columns[row] = least_of(least == price ? place : V{} + T(width));
      for (int other = 0; other < row; ++other) distinct &= columns[other] != columns[row];
    }
    return distinct;
  }
};

}  // namespace
}  // namespace torchsal
