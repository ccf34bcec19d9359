// Bilinear sampling of planar images through homographies.
#pragma once

#include "../warp/kernel.h"

namespace torchsal {
namespace {

// Finds where homography `h` takes `Count` pixels of a row, and how much of each lands `within` the image. A homography
// acts on places that run from -1 to 1 across an image, so it suits any size.
template <int Count, class T>
TS_FN void project_run(const T* h, int height, int width, int y, int x, T* xs, T* ys, T* within) {
  constexpr double kNearest = 0.05;  // The least depth. What lies behind the camera lands far outside.
  const T v = T(2 * y + 1) / T(height) - 1, step = 1 / T(width);
  const T half_width = T(width) / 2, half_height = T(height) / 2;
  TS_SIMD for (int i = 0; i < Count; ++i) {
    const T u = T(2 * (x + i) + 1) * step - 1, scale = 1 / greater(h[6] * u + h[7] * v + h[8], T(kNearest));
    const T to_u = (h[0] * u + h[1] * v + h[2]) * scale, to_v = (h[3] * u + h[4] * v + h[5]) * scale;
    xs[i] = (to_u + 1) * half_width - T(0.5), ys[i] = (to_v + 1) * half_height - T(0.5);
    const T margin = lesser((1 - greater(to_u, -to_u)) * half_width, (1 - greater(to_v, -to_v)) * half_height);
    within[i] = clamped(margin + T(0.5), T(0), T(1));
  }
}

template <class T> struct Project {
  Planes<const T> images, homographies;
  const int64_t* sources;
  Planes<T> out;
  T* inside;
  int64_t count;
  int channels;

  template <bool Edge> TS_FN void at(int64_t view, int y, int strip) const {
    for_strip(strip, out.width, [&](auto run, int x) { read<decltype(run)::value>(view, y, x); });
  }

  template <int Count> TS_FN void read(int64_t view, int y, int x) const {
    T xs[Count], ys[Count], within[Count];
    project_run<Count>(homographies.row(view, 0), out.height, out.width, y, x, xs, ys, within);
    T* marks = inside + (view * out.height + y) * out.width + x;
    TS_SIMD for (int i = 0; i < Count; ++i) marks[i] = within[i];
    const int64_t source = clamped(sources[view], int64_t(0), count - 1);
    read_bilinear<Count>(images, source * channels, channels, xs, ys, out, view * channels, y, x);
  }
};

}  // namespace
}  // namespace torchsal
