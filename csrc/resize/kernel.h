// Resizing with a triangle filter, as torch's antialiased bilinear mode.
#pragma once

#include "../common/sampling.h"

namespace torchsal {
namespace {

// For each output position, the first source position and the weights of `taps` positions from there. The
// weights of one tap lie side by side.
template <class T> struct TriangleTaps {
  int* first;
  T* weights;
  int source, target, taps;
  bool adjoint;  // Whether this is the transpose of the filter from `target` to `source`.

  TS_BOTH static double support(int from, int to) { return from > to ? double(from) / to : 1; }

  // The weight of position `i` of `from` in position `o` of `to`, before those of `o` are scaled to sum to 1.
  TS_FN static double triangle(int i, int from, int o, int to) {
    return greater(1 - std::fabs(i + 0.5 - double(from) / to * (o + 0.5)) / support(from, to), 0.0);
  }

  TS_FN static double total(int from, int o, int to) {
    const double centre = double(from) / to * (o + 0.5), reach = support(from, to);
    double sum = 0;
    for (int i = greater(int(centre - reach), 0); i < from && i < centre + reach; ++i) sum += triangle(i, from, o, to);
    return sum;
  }

  TS_FN void operator()(int i) const {
    const int start =
        clamped(int(double(source) / target * (i + 0.5) - support(source, target) + 0.5), 0, source - taps);
    const double own = adjoint ? 0 : total(source, i, target);
    for (int k = 0; k < taps; ++k) {
      weights[int64_t(k) * target + i] =
          T(triangle(start + k, source, i, target) / (adjoint ? total(target, start + k, source) : own));
    }
    first[i] = start;
  }
};

template <class T> struct BothTaps {
  TriangleTaps<T> down, across;
  TS_FN void operator()(int64_t i) const { i < down.target ? down(i) : across(i - down.target); }
};

// One call sums a strip of columns, so that the loop over the strip vectorises whatever the number of taps.
template <class In, class T> struct ResizeRows {
  Planes<const In> image;
  Planes<T> out;
  TriangleTaps<T> filter;
  T gain;

  template <bool Edge> TS_FN void at(int64_t plane, int y, int strip) const {
    for_strip(strip, out.width, [&](auto run, int x) { sum<decltype(run)::value>(plane, y, x); });
  }

  template <int Count> TS_FN void sum(int64_t plane, int y, int x) const {
    T total[Count] = {};
    for (int k = 0; k < filter.taps; ++k) {
      const In* source = image.row(plane, filter.first[y] + k) + x;
      const T weight = filter.weights[int64_t(k) * filter.target + y];
      TS_SIMD for (int i = 0; i < Count; ++i) total[i] += weight * T(source[i]);
    }
    TS_SIMD for (int i = 0; i < Count; ++i) out.row(plane, y)[x + i] = gain * total[i];
  }
};

template <class T> struct ResizeColumns {
  Planes<const T> image;
  Planes<T> out;
  TriangleTaps<T> filter;

  template <bool Edge> TS_FN void at(int64_t plane, int y, int strip) const {
    for_strip(strip, out.width, [&](auto run, int x) { sum<decltype(run)::value>(plane, y, x); });
  }

  template <int Count> TS_FN void sum(int64_t plane, int y, int x) const {
    const int* first = filter.first + x;
    int irregular = 0;  // A halving reads every second column, and needs no gathering.
    TS_SIMD_SUM(irregular) for (int i = 0; i < Count; ++i) irregular += first[i] != first[0] + 2 * i;
    T total[Count] = {};
    for (int k = 0; k < filter.taps; ++k) {
      const T *source = image.row(plane, y) + k, *weights = filter.weights + int64_t(k) * filter.target + x;
      if (irregular == 0) {
        const T* run = source + first[0];
        TS_SIMD for (int i = 0; i < Count; ++i) total[i] += weights[i] * run[2 * i];
      } else {
        TS_SIMD for (int i = 0; i < Count; ++i) total[i] += weights[i] * source[first[i]];
      }
    }
    TS_SIMD for (int i = 0; i < Count; ++i) out.row(plane, y)[x + i] = total[i];
  }
};

// Both axes on a GPU. A block makes one row of four planes, which share each weight that it loads. The row at the
// source's width passes through shared memory.
template <class In, class T> struct ResizeBoth {
  static constexpr int kThreads = 256, kResident = 4;
  Planes<const In> image;
  Planes<T> out;
  int64_t planes;
  TriangleTaps<T> down, across;
  T gain;

  template <class Team> TS_FN void run(int64_t i, Team team, char* shared) const {
    const int64_t quad = i / out.height, plane = 4 * quad;
    const int y = i - quad * out.height, present = lesser<int64_t>(planes - plane, 4);
    Quad<T>* between = reinterpret_cast<Quad<T>*>(shared);
    const In* top = image.row(plane, down.first[y]);
    const int64_t area = int64_t(image.height) * image.width;
    TS_UNROLL_BY(1) for (int x = team.thread(); x < image.width; x += team.threads()) {
      const In* source = top + x;
      const T* weight = down.weights + y;
      Quad<T> total = {};
      TS_UNROLL_BY(4) for (int k = 0; k < down.taps; ++k, source += image.width, weight += out.height) {
        // The last plane stands in for any that are missing, since a branch would hold the loads back.
        const auto read = [&](int p) { return T(source[lesser(p, present - 1) * area]); };
        total = total + Quad<T>{read(0), read(1), read(2), read(3)} * *weight;
      }
      between[x] = total * gain;
    }
    team.sync();
    TS_UNROLL_BY(1) for (int x = team.thread(); x < out.width; x += team.threads()) {
      const Quad<T>* source = between + across.first[x];
      const T* weight = across.weights + x;
      Quad<T> total = {};
      TS_UNROLL_BY(4) for (int k = 0; k < across.taps; ++k, weight += out.width) total = total + source[k] * *weight;
      TS_UNROLL for (int p = 0; p < 4; ++p) {
        if (p < present) out.row(plane + p, y)[x] = total[p];
      }
    }
  }
};

}  // namespace
}  // namespace torchsal
