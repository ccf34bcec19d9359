// SLIC's assignment step. The image is cut into a grid of cells, one a centre, and a pixel picks the nearest of
// the nine centres of its own cell and the cells around it.
#pragma once

#include "../common/body.h"

namespace torchsal {
namespace {

template <class T> struct NearestCentre {
  Planes<const T> image;  // Three planes a frame.
  const T* centres;       // Three colours, x and y.
  Planes<int> labels;
  int rows, columns;
  T spatial;

  // One call takes the part of row `y` that lies in one cell, where the nine centres are the same.
  template <bool Edge> TS_FN void at(int64_t frame, int y, int cell) const {
    const int width = image.width;
    const int begin = (int64_t(cell) * width + columns - 1) / columns;
    const int end = (int64_t(cell + 1) * width + columns - 1) / columns;
    for (int x = begin; x < end;) {
      if (x + kVector <= width) {
        assign<kVector>(frame, y, cell, x, end), x += kVector;
      } else {
        assign<1>(frame, y, cell, x, end), ++x;
      }
    }
  }

  template <int Count> TS_FN void assign(int64_t frame, int y, int cell, int x, int end) const {
    const int cell_row = int64_t(y) * rows / image.height;
    const T *p = image.row(frame * 3, y) + x, *q = image.row(frame * 3 + 1, y) + x,
            *r = image.row(frame * 3 + 2, y) + x;
    T least[Count];
    int best[Count];
    TS_SIMD for (int i = 0; i < Count; ++i) least[i] = T(INFINITY), best[i] = cell_row * columns + cell;
    for (int row = greater(cell_row - 1, 0); row <= lesser(cell_row + 1, rows - 1); ++row) {
      for (int col = greater(cell - 1, 0); col <= lesser(cell + 1, columns - 1); ++col) {
        const int label = row * columns + col;
        const T* c = centres + (frame * rows * columns + label) * 5;
        const T c0 = c[0], c1 = c[1], c2 = c[2], cx = c[3], dy = T(y) - c[4];
        TS_SIMD for (int i = 0; i < Count; ++i) {
          const T a = p[i] - c0, b = q[i] - c1, d = r[i] - c2, dx = T(x + i) - cx;
          const T distance = a * a + b * b + d * d + spatial * (dx * dx + dy * dy);
          best[i] = distance < least[i] ? label : best[i];
          least[i] = lesser(distance, least[i]);
        }
      }
    }
    TS_UNROLL for (int i = 0; i < Count; ++i) {
      if (x + i < end) labels.row(frame, y)[x + i] = best[i];
    }
  }
};

}  // namespace
}  // namespace torchsal
