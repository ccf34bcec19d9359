// A track's template: a grid of cells, each with the share that the object covers and its colour there.
#pragma once

#include "tables.h"

namespace torchsal {
namespace {

// How far a template covers a piece, how well it fits, and the shift that would fit better, times that fit.
template <class T> struct Match {
  T cover, fit, pull[2];
};

template <int Count, class T> TS_FN void weigh_cells(const FollowSettings<T>& s, const Track<T>& track,
                                                     const Piece<T>& piece, int axis, int round, T (&offsets)[Count],
                                                     T (&weights)[Count]) {
  const T cell = 2 * s.span * track.spread[axis] / Count;
  const T variance = squared(s.blur * cell) + squared(s.reach * round) * track.area;
  const T scale = cell / std::sqrt(T(6.283185307179586) * variance), falloff = 1 / (8 * variance);
  TS_UNROLL for (int i = 0; i < Count; ++i) {
    offsets[i] = piece.place[axis] - track.centre[axis] - (i - T(Count - 1) / 2) * cell;
    weights[i] = quotient(scale, squared(squared(1 + squared(offsets[i]) * falloff)));
  }
}

template <class T>
TS_FN Match<T> match(const FollowSettings<T>& s, const Track<T>& track, const Piece<T>& piece, int round) {
  T across[kColumns], down[kRows], by_column[kColumns], by_row[kRows];
  weigh_cells(s, track, piece, 0, round, across, by_column);
  weigh_cells(s, track, piece, 1, round, down, by_row);
  const T strictness = 1 / squared(s.colour);
  T covers[kRows] = {}, fits[kRows] = {}, pulls[kRows] = {};
  TS_UNROLL for (int x = 0; x < kColumns; ++x) {
    TS_SIMD for (int y = 0; y < kRows; ++y) {
      const int i = x * kRows + y;
      T unlike = 0;
      TS_UNROLL for (int c = 0; c < kColours; ++c) unlike += squared(piece.colour[c] - track.colours[c][i]);
      const T cover = by_column[x] * track.cover[i], fit = quotient(cover, squared(1 + unlike * strictness));
      covers[y] += cover, fits[y] += fit, pulls[y] += fit * across[x];
    }
  }
  const T astray = squared(piece.motion[0] - track.velocity[0]) + squared(piece.motion[1] - track.velocity[1]);
  const T along = s.motion_floor + (1 - s.motion_floor) / (1 + astray / squared(s.motion));
  Match<T> found = {};
  TS_UNROLL for (int y = 0; y < kRows; ++y) {
    const T weight = along * by_row[y];
    found.cover += by_row[y] * covers[y], found.fit += weight * fits[y];
    found.pull[0] += weight * pulls[y], found.pull[1] += weight * fits[y] * down[y];
  }
  return found;
}

// Some pieces as a whole.
template <class T> struct View {
  T area, centre[2], spread[2], motion[2];
};

// `each(lane, lanes, visit)` visits one lane's share of the pieces. Sums about `origin` keep the squares precise.
template <class T, class Each, class Group> TS_FN View<T> view_of(const Each& each, const T* origin, Group group) {
  View<T> view = {};
  each(group.lane, Group::lanes, [&](const Piece<T>& piece) {
    view.area += piece.area;
    TS_UNROLL for (int a = 0; a < 2; ++a) {
      const T offset = piece.place[a] - origin[a];
      view.centre[a] += piece.area * offset, view.spread[a] += piece.area * (squared(offset) + piece.area / 12);
      view.motion[a] += piece.area * piece.motion[a];
    }
  });
  view.area = group.group_sum(view.area);
  const T area = greater(view.area, T(1e-12));
  TS_UNROLL for (int a = 0; a < 2; ++a) {
    const T mean = group.group_sum(view.centre[a]) / area;
    view.spread[a] = std::sqrt(greater(group.group_sum(view.spread[a]) / area - squared(mean), T(1e-12)));
    view.centre[a] = origin[a] + mean, view.motion[a] = group.group_sum(view.motion[a]) / area;
  }
  return view;
}

// Moves the template towards a view by `rate`. Each lane has cells of its own, and visits all the pieces.
template <class T, class Each, class Group> TS_FN void learn(const FollowSettings<T>& s, Track<T>& track,
                                                             const Each& each, const View<T>& view, T rate,
                                                             Group group) {
  constexpr int kOwn = (kCells + Group::lanes - 1) / Group::lanes;
  const T width = 2 * s.span * view.spread[0] / kColumns, height = 2 * s.span * view.spread[1] / kRows;
  T areas[kOwn] = {}, colours[kColours][kOwn] = {};
  each(0, 1, [&](const Piece<T>& piece) {
    const T x = quotient(piece.place[0] - view.centre[0], width) + T(kColumns - 1) / 2;
    const T y = quotient(piece.place[1] - view.centre[1], height) + T(kRows - 1) / 2;
    TS_SIMD for (int j = 0; j < kOwn; ++j) {
      const int i = j * Group::lanes + group.lane;
      const T weight = greater(1 - std::abs(x - i / kRows), T(0)) * greater(1 - std::abs(y - i % kRows), T(0));
      areas[j] += weight * piece.area;
      TS_UNROLL for (int c = 0; c < kColours; ++c) colours[c][j] += weight * piece.area * piece.colour[c];
    }
  });
  TS_UNROLL for (int j = 0; j < kOwn; ++j) {
    const int i = j * Group::lanes + group.lane;
    if (i >= kCells) break;
    const T kept = (1 - rate) * track.cover[i], scale = rate / (width * height), cover = kept + scale * areas[j];
    TS_UNROLL for (int c = 0; c < kColours; ++c) {
      track.colours[c][i] = (kept * track.colours[c][i] + scale * colours[c][j]) / greater(cover, T(1e-6));
    }
    track.cover[i] = cover;
  }
}

}  // namespace
}  // namespace torchsal
