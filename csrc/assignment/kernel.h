// Linear assignment of any size by shortest augmenting paths, with a block of threads for each problem.
// It only adds and compares, and breaks ties by a fixed rule, so any number of threads gives the same columns.
#pragma once

#include "../common/body.h"
#include "small.h"

namespace torchsal {
namespace {

TS_FN double value_of(int64_t key) {
  const int64_t bits = key < 0 ? key ^ INT64_MAX : key;
  double value;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

// One problem, in which any pair may be forbidden. Rows are added one at a time, each by Dijkstra's search.
// A thread keeps every `threads()`th column, and it alone touches their potential, reach and settled length.
template <class T, class Team> struct Matching {
  static constexpr int kFree = -1, kForbidden = -2;  // The second marks a row that allows no column.
  const T* costs;
  int rows, columns;
  Team& team;
  double *row_potential, *column_potential;
  double* reach;              // The length of the shortest path yet to each column, or NAN once that is final.
  double* settled;            // That final length.
  int *chosen, *owner, *via;  // Each row's column, each column's row, and the last row on the path to each column.

  TS_FN Matching(const T* table, int height, int width, Team& threads, char* memory)
      : costs(table), rows(height), columns(width), team(threads) {
    row_potential = reinterpret_cast<double*>(memory), column_potential = row_potential + rows;
    reach = column_potential + columns, settled = reach + columns;
    chosen = reinterpret_cast<int*>(settled + columns), owner = chosen + rows, via = owner + columns;
  }

  TS_FN void solve() const {
    clear();
    for (int start = 0; start < rows; ++start) {
      if (chosen[start] == kForbidden) continue;
      double length = 0;
      int end = search(start, length);
      if (end < 0) end = best_to_oust();
      update_potentials(length);
      team.sync();
      if (team.thread() == 0) row_potential[start] = length, augment(end);
      team.sync();
    }
  }

  TS_FN void clear() const {
    for (int row = team.group; row < rows; row += team.groups) {
      const T* prices = costs + int64_t(row) * columns;
      int options = 0;
      for (int j = team.lane; j < columns; j += Team::lanes) options += allowed(prices[j]);
      options = team.group_sum(options);
      if (team.lane == 0) chosen[row] = options ? kFree : kForbidden, row_potential[row] = 0;
    }
    for (int j = team.thread(); j < columns; j += team.threads()) {
      owner[j] = via[j] = kFree, column_potential[j] = settled[j] = 0, reach[j] = INFINITY;
    }
    team.sync();
  }

  // Returns the free column nearest to row `start`, or -1. `length` is that of the longest path that it settled.
  TS_FN int search(int start, double& length) const {
    for (int row = start;;) {
      const Ranked own = nearest_through(row, length - row_potential[row]), nearest = team.least(own);
      if (nearest.key >= sort_key(INFINITY)) return -1;
      length = value_of(nearest.key);
      if (nearest.rank < columns) return nearest.rank;
      const int column = nearest.rank - columns;
      if (own.rank == nearest.rank) reach[column] = NAN, settled[column] = length;
      row = owner[column];
    }
  }

  // Extends the paths through `row`, and returns the nearest of this thread's columns. Those with an owner rank
  // after all free ones, so that a table of equal costs takes one step a row.
  TS_FN Ranked nearest_through(int row, double offset) const {
    const T* prices = costs + int64_t(row) * columns;
    Ranked nearest;
    TS_INDEPENDENT for (int j = team.thread(); j < columns; j += team.threads()) {
      const double through = offset + prices[j] - column_potential[j], before = reach[j];
      const int from = via[j];
      const bool shorter = (through < before) & allowed(prices[j]);
      const double after = shorter ? through : before;
      reach[j] = after, via[j] = shorter ? row : from;
      nearest.key = lesser(sort_key(after), nearest.key);
    }
    const double least = value_of(nearest.key);
    TS_INDEPENDENT for (int j = team.thread(); j < columns; j += team.threads()) {
      const int rank = j + (owner[j] == kFree ? 0 : columns);
      nearest.rank = lesser(rank | (reach[j] == least ? 0 : INT_MAX), nearest.rank);
    }
    return nearest;
  }

  // With no free column in reach: the column whose row is best left out in favour of the new one, or -1.
  TS_FN int best_to_oust() const {
    Ranked best{sort_key(0.0), -1};
    for (int j = team.thread(); j < columns; j += team.threads()) {
      if (!std::isnan(reach[j])) continue;
      const double change = settled[j] - row_potential[owner[j]];
      if (change < value_of(best.key)) best = {sort_key(change), j};
    }
    return team.least(best).rank;
  }

  // Keeps every reduced cost at or above 0, and those of matched pairs at 0. It also clears the search.
  TS_FN void update_potentials(double length) const {
    for (int j = team.thread(); j < columns; j += team.threads()) {
      if (!std::isnan(reach[j])) continue;
      row_potential[owner[j]] += length - settled[j], column_potential[j] -= length - settled[j];
    }
    for (int j = team.thread(); j < columns; j += team.threads()) reach[j] = INFINITY;
  }

  // Gives each column on the path that ends at `column`, if that is not -1, to the row before it.
  TS_FN void augment(int column) const {
    if (column >= 0 && owner[column] != kFree) chosen[owner[column]] = kFree;
    while (column >= 0) {
      const int row = via[column], freed = chosen[row];
      owner[column] = row, chosen[row] = column, column = freed;
    }
  }
};

// The memory that a `Matching` lays out, as a whole number of doubles.
constexpr int64_t matching_bytes(int64_t rows, int64_t columns) { return (12 * rows + 32 * columns + 7) / 8 * 8; }

// The state lies in shared memory if it `Fits` there, and otherwise in `scratch`.
template <class T, bool Fits> struct Assign {
  static constexpr int kThreads = 1024, kResident = 1;
  Planes<const T> costs;
  bool transposed;  // Whether the columns of `costs` are the caller's rows.
  int* chosen;
  const bool* solved;  // By `AssignSmall`, or null.
  char* scratch;
  int64_t bytes;  // For each problem.

  template <class Team> TS_FN void run(int64_t i, Team team, char* shared) const {
    if (solved && solved[i]) return;
    const Matching<T, Team> matching(costs.row(i, 0), costs.height, costs.width, team,
                                     Fits ? shared : scratch + i * bytes);
    matching.solve();
    const int rows = transposed ? costs.width : costs.height, *partners = transposed ? matching.owner : matching.chosen;
    for (int row = team.thread(); row < rows; row += team.threads())
      chosen[i * rows + row] = greater(partners[row], -1);
  }
};

}  // namespace
}  // namespace torchsal
