// Resizing with a triangle filter, as torch's antialiased bilinear mode.
#pragma once

#include "../common/sampling.h"
#include "../common/shuffles.h"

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

// Both axes on the CPU. A call makes a band of eight rows. It filters the source's columns into them and transposes
// them, so that the filter along the rows works on whole vectors at any scale.
template <class In, class T> struct ResizeBand {
  static constexpr int kRows = 8;
  using V = Lanes<T, kRows>;
  Planes<const In> image;
  Planes<T> out;
  int64_t rows;  // Of all planes of `out`.
  TriangleTaps<T> down, across;
  T gain;

  TS_BOTH static int64_t padded(int width) { return (width + kRows - 1) / kRows * kRows; }
  TS_BOTH static int64_t scratch_bytes(int width) { return 2 * padded(width) * sizeof(V); }

  template <class Team> TS_FN void run(int64_t band, Team, char* scratch) const {
    const int64_t pitch = padded(image.width), top = band * kRows;
    const int present = lesser<int64_t>(rows - top, kRows);
    T *lines = reinterpret_cast<T*>(scratch), *columns = lines + kRows * pitch;
    for (int r = 0; r < present; ++r) filter_columns(top + r, lines + r * pitch);
    V block[kRows];
    for (int64_t x = 0; x < pitch; x += kRows) {
      TS_UNROLL for (int r = 0; r < kRows; ++r) block[r] = load<V>(lines + r * pitch + x);
      transpose(block);
      TS_UNROLL for (int i = 0; i < kRows; ++i) store(columns + (x + i) * kRows, block[i]);
    }
    T* result = out.row(0, 0) + top * out.width;
    int x = 0;
    for (; present == kRows && x + kRows <= out.width; x += kRows) {
      filter_rows(columns, x, block);
      transpose(block);
      TS_UNROLL for (int r = 0; r < kRows; ++r) store(result + int64_t(r) * out.width + x, block[r]);
    }
    for (V column[1]; x < out.width; ++x) {
      filter_rows(columns, x, column);
      for (int r = 0; r < present; ++r) result[int64_t(r) * out.width + x] = column[0][r];
    }
  }

  // Writes output row `row` at the source's width.
  TS_FN void filter_columns(int64_t row, T* line) const {
    const int y = row % out.height;
    const In* top = image.row(row / out.height, down.first[y]);
    for (int strip = 0; strip < strips(image.width); ++strip) {
      for_strip(strip, image.width, [&](auto run, int x) {
        constexpr int kCount = decltype(run)::value;
        T total[kCount] = {};
        for (int k = 0; k < down.taps; ++k) {
          const In* source = top + int64_t(k) * image.width + x;
          const T weight = down.weights[int64_t(k) * out.height + y];
          TS_SIMD for (int i = 0; i < kCount; ++i) total[i] += weight * T(source[i]);
        }
        TS_SIMD for (int i = 0; i < kCount; ++i) line[x + i] = gain * total[i];
      });
    }
  }

  // Finds the band's `Count` output columns from `x` on.
  template <int Count> TS_FN void filter_rows(const T* columns, int x, V (&totals)[Count]) const {
    const T* sources[Count];
    TS_UNROLL for (int i = 0; i < Count; ++i) totals[i] = V{},
                                              sources[i] = columns + across.first[x + i] * int64_t(kRows);
    for (int64_t k = 0; k < across.taps; ++k) {
      const T* weights = across.weights + k * out.width + x;
      TS_UNROLL for (int i = 0; i < Count; ++i) totals[i] += weights[i] * load<V>(sources[i] + k * kRows);
    }
  }
};

// One axis on a GPU, for rows that are too wide for its shared memory.
template <class In, class T> struct ResizeAxis {
  Planes<const In> image;
  Planes<T> out;
  TriangleTaps<T> filter;
  bool vertical;
  T gain;

  template <bool Edge> TS_FN void at(int64_t plane, int y, int x) const {
    const int position = vertical ? y : x, first = filter.first[position];
    const In* source = vertical ? image.row(plane, first) + x : image.row(plane, y) + first;
    const int64_t step = vertical ? image.width : 1;
    T total = 0;
    for (int64_t k = 0; k < filter.taps; ++k)
      total += filter.weights[k * filter.target + position] * T(source[k * step]);
    out.row(plane, y)[x] = gain * total;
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
