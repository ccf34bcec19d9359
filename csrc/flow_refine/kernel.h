// One warp of variational flow: linearise a robust matching term about the current flow, add edge-aware total
// variation, and relax the resulting linear system by Jacobi steps with momentum.
#pragma once

#include "../common/sampling.h"
#include "tiles.h"

namespace torchsal {
namespace {

// Writes eight planes a frame: the mean of the two aligned images, then their difference.
template <class T> struct AlignFrames {
  QuadImage<T> first, second;
  Planes<const T> flow;
  Planes<T> aligned;

  template <bool Edge> TS_FN void at(int64_t frame, int y, int strip) const {
    for_strip(strip, flow.width, [&](auto run, int x) { align<decltype(run)::value>(frame, y, x); });
  }

  template <int Count> TS_FN void align(int64_t frame, int y, int x) const {
    const T *u = flow.row(frame * 2, y) + x, *v = flow.row(frame * 2 + 1, y) + x;
    const T *own = first.pixel(frame, y, x), *other = second.pixel(frame, 0, 0);
    T right[Count], down[Count], warped[Count * 4], mine[Count * 4];
    int offsets[Count];
    TS_SIMD for (int i = 0; i < Count; ++i) second.locate(T(x + i) + u[i], T(y) + v[i], offsets[i], right[i], down[i]);
    for (int i = 0; i < Count; ++i) store_quad<T>(warped + i * 4, second.blend(other + offsets[i], right[i], down[i]));
    for (int i = 0; i < Count; ++i) store_quad<T>(mine + i * 4, load_quad(own + i * 4));
    TS_SIMD for (int i = 0; i < Count; ++i) {
      TS_UNROLL for (int c = 0; c < 4; ++c) {
        aligned.row(frame * 8 + c, y)[x + i] = (mine[i * 4 + c] + warped[i * 4 + c]) * T(0.5);
        aligned.row(frame * 8 + 4 + c, y)[x + i] = warped[i * 4 + c] - mine[i * 4 + c];
      }
    }
  }
};

// How strongly each pixel's flow is tied to that of its neighbours on the right and below.
template <class T> struct FlowTies {
  Planes<const T> flow, stiffness;
  Planes<T> ties;

  template <bool Edge> TS_FN void at(int64_t frame, int y, int x) const {
    const int next = column<Edge>(x + 1, flow.width);
    T across = T(kFlat * kFlat), down = across;
    TS_UNROLL for (int c = 0; c < 2; ++c) {
      const T* row = flow.row(frame * 2 + c, y);
      const T dx = row[next] - row[x], dy = flow.clamped_row(frame * 2 + c, y + 1)[x] - row[x];
      across += dx * dx, down += dy * dy;
    }
    ties.row(frame * 2, y)[x] = T(next > x) * stiffness.row(frame * 2, y)[x] / std::sqrt(across);
    ties.row(frame * 2 + 1, y)[x] = T(y + 1 < flow.height) * stiffness.row(frame * 2 + 1, y)[x] / std::sqrt(down);
  }

  static constexpr double kFlat = 0.03;  // Differences in flow below this many pixels are penalised quadratically.
};

// Writes the five planes that `RelaxFlow` reads.
template <class T> struct FlowSystem {
  Planes<const T> aligned, flow, ties;
  QuadImage<T> second;
  Planes<T> system;
  T texture;

  template <bool Edge> TS_FN void at(int64_t frame, int y, int x) const {
    const T u = flow.row(frame * 2, y)[x], v = flow.row(frame * 2 + 1, y)[x];
    const T visible = second.contains(x + u, y + v) ? 1 : 0;
    const Cross cross = Cross::around<Edge>(y, x, flow.height, flow.width);
    T xx = 0, xy = 0, yy = 0, xt = 0, yt = 0;
    TS_UNROLL for (int c = 0; c < 4; ++c) {
      const auto around = cross.values(aligned.row(frame * 8, 0), c);
      const T dx = (around.right - around.left) * T(0.5), dy = (around.down - around.up) * T(0.5);
      const T dt = aligned.row(frame * 8 + 4 + c, y)[x], contrast = dx * dx + dy * dy + texture * texture;
      const T weight = visible / std::sqrt(contrast * (dt * dt + T(kMatched * kMatched) * contrast));
      xx += weight * dx * dx, xy += weight * dx * dy, yy += weight * dy * dy;
      xt += weight * dx * dt, yt += weight * dy * dt;
    }
    const auto tie = cross.ties(ties.row(frame * 2, 0));
    xx += T(kDamping), yy += T(kDamping);
    const T pull = tie.left + tie.right + tie.up + tie.down, scale = 1 / ((xx + pull) * (yy + pull) - xy * xy);
    system.row(frame * 5, y)[x] = (yy + pull) * scale;
    system.row(frame * 5 + 1, y)[x] = -xy * scale;
    system.row(frame * 5 + 2, y)[x] = (xx + pull) * scale;
    system.row(frame * 5 + 3, y)[x] = xx * u + xy * v - xt;
    system.row(frame * 5 + 4, y)[x] = xy * u + yy * v - yt;
  }

  static constexpr double kMatched = 0.1;  // Mismatches below this many pixels are penalised quadratically.
  static constexpr double kDamping = 0.05;
};

}  // namespace
}  // namespace torchsal
