// Shortest paths in small graphs, by rounds of Bellman and Ford.
#pragma once

#include "../common/body.h"

namespace torchsal {
namespace {

// A team takes one graph. Each round reads one of the two `iterates`, and writes the other.
template <class T> struct ShortestPaths {
  const T* start;
  Planes<const int64_t> links;  // (nodes, links)
  Planes<const T> costs;
  T* iterates[2];
  int hops;
  bool bottleneck;  // Whether a path costs as much as its dearest link, and not the sum of all.

  template <class Team> TS_FN void run(int64_t graph, Team team) const {
    const int nodes = links.height, first = team.group * Team::lanes + team.lane, threads = team.groups * Team::lanes;
    const T* current = start + graph * nodes;
    for (int hop = 0; hop < hops; ++hop) {
      T* next = (hop % 2 ? iterates[1] : iterates[0]) + graph * nodes;
      for (int node = first; node < nodes; node += threads) {
        T least = current[node];
        for (int k = 0; k < links.width; ++k) {
          const T there = current[clamped<int64_t>(links.row(graph, node)[k], 0, nodes - 1)];
          const T cost = costs.row(graph, node)[k];
          least = lesser(bottleneck ? greater(there, cost) : there + cost, least);
        }
        next[node] = least;
      }
      team.sync();
      current = next;
    }
  }
};

}  // namespace
}  // namespace torchsal
