// Connected components. Each gets the index of its first pixel, so the result does not depend on the threads' order.
#pragma once

#include "../common/body.h"

namespace torchsal {
namespace {

// In each round, every tree hooks onto the least of those that it touches. `parents` is scratch space. Each step
// between two barriers reads one of the two arrays and writes the other.
struct Components {
  Planes<const int> classes;
  Planes<int> roots, parents;
  bool corners;  // Whether pixels that share only a corner touch.

  template <class Team> TS_FN void run(int64_t frame, Team team) const {
    const int width = classes.width, area = classes.height * width;
    const int first = team.group * Team::lanes + team.lane, threads = team.groups * Team::lanes;
    const int* kind = classes.row(frame, 0);
    int *root = roots.row(frame, 0), *parent = parents.row(frame, 0);
    for (int y = first; y < classes.height; y += threads) {
      for (int p = y * width, head = p; p < (y + 1) * width; ++p) {
        head = kind[p] == kind[head] ? head : p;
        root[p] = parent[p] = kind[p] > 0 ? head : -1;
      }
    }
    team.sync();
    while (team.any(hook(kind, root, parent, first, threads, team))) {
      for (int p = first; p < area; p += threads) {
        if (root[p] != p) continue;
        int top = p;
        while (parent[top] != top) top = parent[top];
        root[p] = top;
      }
      team.sync();
      for (int p = first; p < area; p += threads) parent[p] = root[p] < 0 ? -1 : root[root[p]];
      team.sync();
      for (int p = first; p < area; p += threads) root[p] = parent[p];
      team.sync();
    }
  }

  // Returns whether this thread found two trees that touch. Runs along a row are one tree from the start.
  template <class Team>
  TS_FN bool hook(const int* kind, const int* root, int* parent, int first, int threads, Team team) const {
    const int width = classes.width, area = classes.height * width;
    bool hooked = false;
    for (int p = width + first; p < area; p += threads) {
      if (root[p] < 0) continue;
      const int x = p % width;
      for (int q = p - width - (corners && x > 0); q <= p - width + (corners && x < width - 1); ++q) {
        if (kind[q] != kind[p] || root[q] == root[p]) continue;
        team.lower(parent + greater(root[p], root[q]), lesser(root[p], root[q]));
        hooked = true;
      }
    }
    return hooked;
  }
};

}  // namespace
}  // namespace torchsal
