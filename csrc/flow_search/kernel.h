// One round of flow search: each pixel tries several proposals and keeps the one whose 5 x 5 window matches best.
#pragma once

#include "../common/sampling.h"

namespace torchsal {
namespace {

// A proposal is `keep * flow(x + dx, y + dy) + (du, dv)`, and pays `toll` on top of its matching cost.
template <class T> struct Proposal {
  T dx, dy, keep, du, dv, toll;
};

template <class T> struct Proposals {
  Planes<const T> flow;
  const Proposal<T>* table;
  int count;

  TS_FN void get(int64_t frame, const Proposal<T>& p, int y, int x, T& u, T& v) const {
    const int from_y = clamped(y + offset(p.dy), 0, flow.height - 1), from_x = clamped(x + offset(p.dx), 0, flow.width - 1);
    u = p.keep * flow.row(frame * 2, from_y)[from_x] + p.du;
    v = p.keep * flow.row(frame * 2 + 1, from_y)[from_x] + p.dv;
  }

  TS_FN static int offset(T value) { return int(clamped(value, T(-65536), T(65536))); }
};

// One call takes a strip of a row: it finds the positions with vector instructions, then samples them one by one.
template <class T> struct ProposalCosts {
  QuadImage<T> first, second;
  Proposals<T> proposals;
  Planes<T> costs;
  T ceiling;

  template <bool Edge> TS_FN void at(int64_t plane, int y, int strip) const {
    const int64_t frame = plane / proposals.count;
    const Proposal<T> proposal = proposals.table[plane % proposals.count];
    const int begin = strip * kStrip, count = lesser(kStrip, costs.width - begin);
    int left[kStrip], top[kStrip];
    T right[kStrip], down[kStrip];
    for (int i = 0; i < kStrip; ++i) {
      T u, v;
      proposals.get(frame, proposal, y, begin + i, u, v);
      const auto tap = second.tap(T(begin + i) + u, T(y) + v);
      left[i] = tap.x, top[i] = tap.y, right[i] = tap.right, down[i] = tap.down;
    }
    for (int i = 0; i < (kStrip == 1 ? 1 : count); ++i) {
      const Quad<T> error = second.sample(frame, {left[i], top[i], right[i], down[i]}) - load_quad(first.pixel(frame, y, begin + i));
      costs.row(plane, y)[begin + i] = lesser(absolute_sum<T>(error), ceiling);
    }
  }
};

template <class T> struct WindowRows {
  Planes<const T> costs;
  Planes<T> sums;

  template <bool Edge> TS_FN void at(int64_t plane, int y, int x) const {
    T sum = 0;
    TS_UNROLL for (int d = -2; d <= 2; ++d) sum += costs.row(plane, y)[column<Edge>(x + d, costs.width)];
    sums.row(plane, y)[x] = sum;
  }
};

template <class T> struct BestProposal {
  Planes<const T> sums;
  Proposals<T> proposals;
  QuadImage<T> second;
  Planes<T> out;

  template <bool Edge> TS_FN void at(int64_t frame, int y, int strip) const {
    const int x = strip * kStrip;
    if (x + kStrip <= out.width) return choose<kStrip>(frame, y, x);
    int rest = x;
    for (; rest + kVector <= out.width; rest += kVector) choose<kVector>(frame, y, rest);
    for (; rest < out.width; ++rest) choose<1>(frame, y, rest);
  }

  template <int Count> TS_FN void choose(int64_t frame, int y, int x) const {
    T least[Count];
    int best[Count];
    TS_SIMD for (int i = 0; i < Count; ++i) least[i] = T(INFINITY), best[i] = 0;
    for (int k = 0; k < proposals.count; ++k) {
      const int64_t plane = frame * proposals.count + k;
      const T *a = sums.clamped_row(plane, y - 2) + x, *b = sums.clamped_row(plane, y - 1) + x, *c = sums.row(plane, y) + x;
      const T *d = sums.clamped_row(plane, y + 1) + x, *e = sums.clamped_row(plane, y + 2) + x, toll = proposals.table[k].toll;
      TS_SIMD for (int i = 0; i < Count; ++i) {
        const T cost = (a[i] + b[i] + c[i] + d[i] + e[i]) * T(0.04) + toll;
        best[i] = cost < least[i] ? k : best[i];
        least[i] = lesser(cost, least[i]);
      }
    }
    for (int i = 0; i < Count; ++i) {
      T u = proposals.flow.row(frame * 2, y)[x + i], v = proposals.flow.row(frame * 2 + 1, y)[x + i];
      // A pixel that leaves the frame has no true match, and would take any false one.
      if (second.contains(T(x + i) + u, T(y) + v)) proposals.get(frame, proposals.table[best[i]], y, x + i, u, v);
      out.row(frame * 2, y)[x + i] = u, out.row(frame * 2 + 1, y)[x + i] = v;
    }
  }
};

}  // namespace
}  // namespace torchsal
