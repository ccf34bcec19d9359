// Bilinear sampling of planar images. A position outside the image, or NaN, is moved to the border.
#pragma once

#include "../common/body.h"

namespace torchsal {
namespace {

// Reads `channels` planes of `image`, from `from` on, at `Count` positions. Writes those of `out`, from `to` on.
template <int Count, class T> TS_FN void read_bilinear(const Planes<const T>& image, int64_t from, int channels,
                                                       const T* xs, const T* ys, const Planes<T>& out, int64_t to,
                                                       int y, int x) {
  const int across = image.width > 1, below = image.height > 1 ? image.width : 0;
  const int last_left = image.width - 1 - across, last_top = image.height - 1 - (below > 0);
  T right[Count], down[Count];
  int offsets[Count];
  TS_SIMD for (int i = 0; i < Count; ++i) {
    const T to_x = clamped(xs[i], T(0), T(image.width - 1)), to_y = clamped(ys[i], T(0), T(image.height - 1));
    const int left = lesser(int(to_x), last_left), top = lesser(int(to_y), last_top);
    offsets[i] = top * image.width + left, right[i] = to_x - T(left), down[i] = to_y - T(top);
  }
  // Under a camera's motion, most runs read a run of the image, and need no gathering.
  int scattered = 0;
  TS_SIMD_SUM(scattered) for (int i = 0; i < Count; ++i) scattered += offsets[i] != offsets[0] + i;
  for (int c = 0; c < channels; ++c) {
    const T* plane = image.row(from + c, 0);
    T* result = out.row(to + c, y) + x;
    const auto blend = [&](int i, const T* corner) {
      const T first = corner[0] + (corner[below] - corner[0]) * down[i];
      const T second = corner[across] + (corner[below + across] - corner[across]) * down[i];
      result[i] = first + (second - first) * right[i];
    };
    if (scattered == 0) {
      const T* run = plane + offsets[0];
      TS_SIMD for (int i = 0; i < Count; ++i) blend(i, run + i);
    } else {
      TS_SIMD for (int i = 0; i < Count; ++i) blend(i, plane + offsets[i]);
    }
  }
}

// `Relative` positions count from the pixel that they are stored at: they are a flow.
template <class T, bool Relative> struct SamplePlanes {
  Planes<const T> image, positions;
  Planes<T> out;
  int channels;

  template <bool Edge> TS_FN void at(int64_t frame, int y, int strip) const {
    for_strip(strip, out.width, [&](auto run, int x) { read<decltype(run)::value>(frame, y, x); });
  }

  template <int Count> TS_FN void read(int64_t frame, int y, int x) const {
    const T *across = positions.row(frame * 2, y) + x, *down = positions.row(frame * 2 + 1, y) + x;
    T xs[Count], ys[Count];
    TS_SIMD for (int i = 0; i < Count; ++i) {
      xs[i] = Relative ? T(x + i) + across[i] : across[i], ys[i] = Relative ? T(y) + down[i] : down[i];
    }
    read_bilinear<Count>(image, frame * channels, channels, xs, ys, out, frame * channels, y, x);
  }
};

}  // namespace
}  // namespace torchsal
