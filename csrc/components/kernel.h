// Connected components. Each gets the index of its first pixel, so the result does not depend on the threads' order.
#pragma once

#include "../common/body.h"

namespace torchsal {
namespace {

// One thread takes a frame in a single pass: each run along a row joins the trees of the runs above it.
struct ComponentsByRuns {
  Planes<const int> classes;
  Planes<int> roots, parents;
  bool corners;

  template <class Team> TS_FN void run(int64_t frame, Team) const {
    const int width = classes.width, area = classes.height * width;
    const int* kind = classes.row(frame, 0);
    int *root = roots.row(frame, 0), *parent = parents.row(frame, 0);
    for (int start = 0; start < area; start += width) {
      for (int head = start, end = start; head < start + width; head = end) {
        while (end < start + width && kind[end] == kind[head]) ++end;
        for (int p = head; p < end; ++p) root[p] = kind[head] > 0 ? head : -1;
        parent[head] = head;
        if (kind[head] <= 0 || start == 0) continue;
        for (int q = greater(head - corners, start) - width; q < lesser(end + corners, start + width) - width; ++q) {
          if (kind[q] != kind[head]) continue;
          const int own = find(parent, head), other = find(parent, root[q]);
          parent[greater(own, other)] = lesser(own, other);
        }
      }
    }
    for (int p = 0; p < area; ++p) {
      if (root[p] >= 0) root[p] = root[p] == p ? find(parent, p) : root[p - 1];
    }
  }

  // Returns the root of a run's tree, and halves the path to it.
  TS_FN static int find(int* parent, int head) {
    while (parent[head] != head) head = parent[head] = parent[parent[head]];
    return head;
  }
};

// A block of threads takes a frame. In each round, every tree hooks onto the least of those that it touches. `parents`
// is scratch space. Each step between two barriers reads one of the two arrays and writes the other.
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
