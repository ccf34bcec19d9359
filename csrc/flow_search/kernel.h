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
    const int from_y = clamped(y + offset(p.dy), 0, flow.height - 1),
              from_x = clamped(x + offset(p.dx), 0, flow.width - 1);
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
    for_strip(strip, costs.width, [&](auto run, int x) { price<decltype(run)::value>(plane, y, x); });
  }

  template <int Count> TS_FN void price(int64_t plane, int y, int x) const {
    const int64_t frame = plane / proposals.count;
    const Proposal<T> p = proposals.table[plane % proposals.count];
    const int from_y = y + proposals.offset(p.dy), from_x = x + proposals.offset(p.dx);
    const T *us = proposals.flow.clamped_row(frame * 2, from_y),
            *vs = proposals.flow.clamped_row(frame * 2 + 1, from_y);
    T u[Count], v[Count], right[Count], down[Count], errors[Count * 4];
    int offsets[Count];
    if (from_x >= 0 && from_x + Count <= costs.width) {
      TS_SIMD for (int i = 0; i < Count; ++i) u[i] = us[from_x + i], v[i] = vs[from_x + i];
    } else {
      for (int i = 0; i < Count; ++i)
        u[i] = us[column<true>(from_x + i, costs.width)], v[i] = vs[column<true>(from_x + i, costs.width)];
    }
    TS_SIMD for (int i = 0; i < Count; ++i) {
      second.locate(T(x + i) + (p.keep * u[i] + p.du), T(y) + (p.keep * v[i] + p.dv), offsets[i], right[i], down[i]);
    }
    const T *own = first.pixel(frame, y, x), *other = second.pixel(frame, 0, 0);
    for (int i = 0; i < Count; ++i) {
      store_quad<T>(errors + i * 4, second.blend(other + offsets[i], right[i], down[i]) - load_quad(own + i * 4));
    }
    T* out = costs.row(plane, y) + x;
    TS_SIMD for (int i = 0; i < Count; ++i) {
      const T* e = errors + i * 4;
      out[i] = lesser(std::fabs(e[0]) + std::fabs(e[1]) + std::fabs(e[2]) + std::fabs(e[3]), ceiling);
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
  Planes<int> choices;  // The proposal that each pixel took, or -1.

  template <bool Edge> TS_FN void at(int64_t frame, int y, int strip) const {
    for_strip(strip, out.width, [&](auto run, int x) { choose<decltype(run)::value>(frame, y, x); });
  }

  template <int Count> TS_FN void choose(int64_t frame, int y, int x) const {
    T least[Count];
    int best[Count];
    TS_SIMD for (int i = 0; i < Count; ++i) least[i] = T(INFINITY), best[i] = 0;
    for (int k = 0; k < proposals.count; ++k) {
      const int64_t plane = frame * proposals.count + k;
      const T *a = sums.clamped_row(plane, y - 2) + x, *b = sums.clamped_row(plane, y - 1) + x,
              *c = sums.row(plane, y) + x;
      const T *d = sums.clamped_row(plane, y + 1) + x, *e = sums.clamped_row(plane, y + 2) + x,
              toll = proposals.table[k].toll;
      TS_SIMD for (int i = 0; i < Count; ++i) {
        const T cost = (a[i] + b[i] + c[i] + d[i] + e[i]) * T(0.04) + toll;
        best[i] = cost < least[i] ? k : best[i];
        least[i] = lesser(cost, least[i]);
      }
    }
    for (int i = 0; i < Count; ++i) {
      T u = proposals.flow.row(frame * 2, y)[x + i], v = proposals.flow.row(frame * 2 + 1, y)[x + i];
      // A pixel that leaves the frame has no true match, and would take any false one.
      const bool inside = second.contains(T(x + i) + u, T(y) + v);
      if (inside) proposals.get(frame, proposals.table[best[i]], y, x + i, u, v);
      choices.row(frame, y)[x + i] = inside ? best[i] : -1;
      out.row(frame * 2, y)[x + i] = u, out.row(frame * 2 + 1, y)[x + i] = v;
    }
  }
};

}  // namespace
}  // namespace torchsal
