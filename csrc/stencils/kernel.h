// Filters on a pixel's near neighbours. Borders repeat. `Channels` is the number of channels, or 0 for any.
#pragma once

#include "../common/body.h"

namespace torchsal {
namespace {

template <class T> struct Blur {
  Planes<const T> image;
  Planes<T> out;
  int reach;

  template <bool Edge> TS_FN void at(int64_t plane, int y, int x) const {
    const T *up = image.clamped_row(plane, y - reach), *own = image.row(plane, y);
    const T* down = image.clamped_row(plane, y + reach);
    const int left = column<Edge>(x - reach, image.width), right = column<Edge>(x + reach, image.width);
    const T sides = (up[left] + down[left] + 2 * own[left]) + (up[right] + down[right] + 2 * own[right]);
    out.row(plane, y)[x] = (sides + 2 * (up[x] + down[x] + 2 * own[x])) * T(1.0 / 16);
  }
};

template <class T> struct Dilate {
  Planes<const T> image;
  Planes<T> out;

  template <bool Edge> TS_FN void at(int64_t plane, int y, int x) const {
    T most = image.row(plane, y)[x];
    TS_UNROLL for (int k = 0; k < 9; ++k) {
      most = greater(image.clamped_row(plane, y + k / 3 - 1)[column<Edge>(x + k % 3 - 1, image.width)], most);
    }
    out.row(plane, y)[x] = most;
  }
};

struct Direction {
  int step;  // 1 looks right and down, and -1 left and up.
};
struct NoOptions {};

template <class T, int Channels> struct Steps {
  Planes<const T> image;
  Planes<T> out;
  int channels;
  Direction direction;

  template <bool Edge> TS_FN void at(int64_t frame, int y, int x) const {
    T across = 0, down = 0;
    for (int c = 0; c < (Channels ? Channels : channels); ++c) {
      const T* row = image.row(frame * channels + c, y);
      across += std::fabs(row[column<Edge>(x + direction.step, image.width)] - row[x]);
      down += std::fabs(image.clamped_row(frame * channels + c, y + direction.step)[x] - row[x]);
    }
    out.row(frame * 2, y)[x] = across, out.row(frame * 2 + 1, y)[x] = down;
  }
};

template <class T, int Channels> struct GradientNorm {
  Planes<const T> image;
  Planes<T> out;
  int channels;
  NoOptions options;

  template <bool Edge> TS_FN void at(int64_t frame, int y, int x) const {
    T squares = 0;
    for (int c = 0; c < (Channels ? Channels : channels); ++c) {
      const int64_t plane = frame * channels + c;
      const T* row = image.row(plane, y);
      const T dx = row[column<Edge>(x + 1, image.width)] - row[column<Edge>(x - 1, image.width)];
      const T dy = image.clamped_row(plane, y + 1)[x] - image.clamped_row(plane, y - 1)[x];
      squares += dx * dx + dy * dy;
    }
    out.row(frame, y)[x] = std::sqrt(squares + T(1e-10)) * T(0.5);
  }
};

}  // namespace
}  // namespace torchsal
