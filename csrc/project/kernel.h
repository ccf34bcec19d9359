// Bilinear sampling of planar images through homographies.
#pragma once

#include "../warp/kernel.h"

namespace torchsal {
namespace {

// A homography acts on places that run from -1 to 1 across an image, so it suits any size.
template <class T> struct Project {
  static constexpr double kNearest = 0.05;  // The least depth. What lies behind the camera lands far outside.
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
    const T* h = homographies.row(view, 0);
    const T v = T(2 * y + 1) / T(out.height) - 1, step = 1 / T(out.width);
    const T half_width = T(images.width) / 2, half_height = T(images.height) / 2;
    T xs[Count], ys[Count], within[Count];
    TS_SIMD for (int i = 0; i < Count; ++i) {
      const T u = T(2 * (x + i) + 1) * step - 1, scale = 1 / greater(h[6] * u + h[7] * v + h[8], T(kNearest));
      const T to_u = (h[0] * u + h[1] * v + h[2]) * scale, to_v = (h[3] * u + h[4] * v + h[5]) * scale;
      xs[i] = (to_u + 1) * half_width - T(0.5), ys[i] = (to_v + 1) * half_height - T(0.5);
      const T margin = lesser((1 - greater(to_u, -to_u)) * half_width, (1 - greater(to_v, -to_v)) * half_height);
      within[i] = clamped(margin + T(0.5), T(0), T(1));
    }
    T* marks = inside + (view * out.height + y) * out.width + x;
    TS_SIMD for (int i = 0; i < Count; ++i) marks[i] = within[i];
    const int64_t source = clamped(sources[view], int64_t(0), count - 1);
    read_bilinear<Count>(images, source * channels, channels, xs, ys, out, view * channels, y, x);
  }
};

}  // namespace
}  // namespace torchsal
