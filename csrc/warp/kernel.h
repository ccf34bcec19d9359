// Bilinear sampling of planar images. A position outside the image, or NaN, is moved to the border.
#pragma once

#include "../common/body.h"

namespace torchsal {
namespace {

// `Relative` positions count from the pixel that they are stored at: they are a flow.
template <class T, bool Relative> struct SamplePlanes {
  Planes<const T> image, positions;
  Planes<T> out;
  int channels;

  template <bool Edge> TS_FN void at(int64_t frame, int y, int strip) const {
    for_strip(strip, out.width, [&](auto run, int x) { read<decltype(run)::value>(frame, y, x); });
  }

  template <int Count> TS_FN void read(int64_t frame, int y, int x) const {
    const T *xs = positions.row(frame * 2, y) + x, *ys = positions.row(frame * 2 + 1, y) + x;
    const int across = image.width > 1, below = image.height > 1 ? image.width : 0;
    const int last_left = image.width - 1 - across, last_top = image.height - 1 - (below > 0);
    T right[Count], down[Count];
    int offsets[Count];
    TS_SIMD for (int i = 0; i < Count; ++i) {
      const T to_x = clamped(Relative ? T(x + i) + xs[i] : xs[i], T(0), T(image.width - 1));
      const T to_y = clamped(Relative ? T(y) + ys[i] : ys[i], T(0), T(image.height - 1));
      const int left = lesser(int(to_x), last_left), top = lesser(int(to_y), last_top);
      offsets[i] = top * image.width + left, right[i] = to_x - T(left), down[i] = to_y - T(top);
    }
    for (int c = 0; c < channels; ++c) {
      const T* plane = image.row(frame * channels + c, 0);
      T* result = out.row(frame * channels + c, y) + x;
      TS_SIMD for (int i = 0; i < Count; ++i) {
        const T a = plane[offsets[i]], b = plane[offsets[i] + across];
        const T first = a + (plane[offsets[i] + below] - a) * down[i];
        const T second = b + (plane[offsets[i] + below + across] - b) * down[i];
        result[i] = first + (second - first) * right[i];
      }
    }
  }
};

}  // namespace
}  // namespace torchsal
