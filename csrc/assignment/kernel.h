// The Hungarian method: in registers for a few rows, and in scratch memory for any problem.
#pragma once

#include "../common/body.h"

namespace torchsal {
namespace {

constexpr int kMaxRows = 8;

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

template <class T> TS_FN bool allowed(T cost) { return cost > T(-INFINITY) && cost < T(INFINITY); }

// One problem of any size, in which any pair may be forbidden. Rows are added one at a time.
template <class T> struct Matching {
  const T* costs;
  int rows, columns;
  int *chosen, *owner, *via, *settled;
  double *row_potential, *column_potential, *reach;

  TS_FN void solve() const {
    for (int j = 0; j < columns; ++j) owner[j] = -1, column_potential[j] = 0;
    for (int start = 0; start < rows; ++start) {
      chosen[start] = -1, row_potential[start] = 0;
      double length = 0;
      int end = search(start, length);
      if (end < 0) end = best_to_oust();
      row_potential[start] = length;
      for (int j = 0; j < columns; ++j) {
        if (!settled[j] || owner[j] < 0) continue;
        row_potential[owner[j]] += length - reach[j], column_potential[j] -= length - reach[j];
      }
      if (end >= 0 && owner[end] >= 0) chosen[owner[end]] = -1;
      while (end >= 0) {
        const int row = via[end], freed = chosen[row];
        owner[end] = row, chosen[row] = end, end = freed;
      }
    }
  }

  // Returns the free column nearest to row `start`, or -1. `length` is that of the longest path that it settled.
  TS_FN int search(int start, double& length) const {
    for (int j = 0; j < columns; ++j) reach[j] = INFINITY, settled[j] = 0;
    for (int row = start;;) {
      const T* prices = costs + int64_t(row) * columns;
      const double offset = length - row_potential[row];
      double least = INFINITY;
      int nearest = -1;
      for (int j = 0; j < columns; ++j) {
        if (settled[j]) continue;
        const double through = offset + prices[j] - column_potential[j];
        if (through < reach[j] && allowed(prices[j])) reach[j] = through, via[j] = row;
        if (reach[j] < least) least = reach[j], nearest = j;
      }
      if (nearest < 0) return -1;
      length = least, settled[nearest] = 1, row = owner[nearest];
      if (row < 0) return nearest;
    }
  }

  // With no free column in reach: the column whose row is best left out in favour of the new one, or -1.
  TS_FN int best_to_oust() const {
    double least = 0;
    int ousted = -1;
    for (int j = 0; j < columns; ++j) {
      if (settled[j] && reach[j] - row_potential[owner[j]] < least)
        least = reach[j] - row_potential[owner[j]], ousted = j;
    }
    return ousted;
  }
};

template <class T> struct Assign {
  Planes<const T> costs;
  int* chosen;
  int* places;      // Scratch: 3 * columns for each problem.
  double* lengths;  // Scratch: rows + 2 * columns.

  TS_FN void operator()(int64_t i) const {
    if (kVector > 1 && take_cheapest(i)) return;
    const int64_t rows = costs.height, columns = costs.width;
    const auto cost = [&](int row, int column) { return costs.row(i, row)[column]; };
    if (few_and_finite(i)) return hungarian<T>(costs.height, costs.width, cost, chosen + i * rows);
    int* ints = places + 3 * columns * i;
    double* reals = lengths + (rows + 2 * columns) * i;
    Matching<T>{costs.row(i, 0), costs.height,       costs.width, chosen + i * rows, ints,
                ints + columns,  ints + 2 * columns, reals,       reals + rows,      reals + rows + columns}
        .solve();
  }

  TS_FN bool few_and_finite(int64_t i) const {
    if (costs.height < 1 || costs.height > kMaxRows) return false;
    bool finite = true;
    for (int64_t at = 0; at < int64_t(costs.height) * costs.width; ++at) finite &= allowed(costs.row(i, 0)[at]);
    return finite;
  }

  // Gives each row its cheapest column, in vector steps. Returns whether those differ, and so are the answer.
  TS_FN bool take_cheapest(int64_t i) const {
    using V = Lanes<T, kVector>;
    const int width = costs.width;
    if (width < kVector || width > 1 << 24) return false;  // Columns are counted in T.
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
      columns[row] = least_of(least == price ? place : V{} + T(width)), distinct &= allowed(price);
      for (int other = 0; other < row; ++other) distinct &= columns[other] != columns[row];
    }
    return distinct;
  }
};

}  // namespace
}  // namespace torchsal
