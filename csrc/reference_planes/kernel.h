// What two reference frames say of a frame between them: the planes that the interpolation's network reads.
#pragma once

#include "../project/kernel.h"

namespace torchsal {
namespace {

template <class T> struct ReferencePlanes {
  // The first plane of each kind. All but the colours have one for each of the two references.
  static constexpr int kByFlow = 0, kByCamera = 2, kFlowError = 4, kChange = 6, kColours = 8, kPlanes = 11;
  Planes<const T> frames, maps, flow, homographies;
  const int64_t* sources;  // For each view: its frame, the two references' frames, and their maps.
  const T* gains;
  Planes<T> out;
  int64_t frame_count, map_count;

  template <bool Edge> TS_FN void at(int64_t view, int y, int strip) const {
    for_strip(strip, out.width, [&](auto run, int x) {
      compare<decltype(run)::value>(view, 0, y, x);
      compare<decltype(run)::value>(view, 1, y, x);
      TS_UNROLL for (int c = 0; c < 3; ++c) {
        const T* own = frames.row(source(view, 0, frame_count) * 3 + c, y) + x;
        T* colours = out.row(view * kPlanes + kColours + c, y) + x;
        TS_SIMD for (int i = 0; i < decltype(run)::value; ++i) colours[i] = own[i] * gains[view];
      }
    });
  }

  TS_FN int64_t source(int64_t view, int column, int64_t count) const {
    return clamped(sources[view * 5 + column], int64_t(0), count - 1);
  }

  // Writes the four planes of the reference on one `side`.
  template <int Count> TS_FN void compare(int64_t view, int side, int y, int x) const {
    const int64_t frame = source(view, 0, frame_count), reference = source(view, 1 + side, frame_count);
    const int64_t map = source(view, 3 + side, map_count), pair = view * 2 + side, first = view * kPlanes + side;
    const T *across = flow.row(pair * 2, y) + x, *down = flow.row(pair * 2 + 1, y) + x, gain = gains[view];
    T xs[Count], ys[Count], within[Count], colours[3 * Count];
    const Planes<T> scratch{colours, 1, Count};

    TS_SIMD for (int i = 0; i < Count; ++i) xs[i] = T(x + i) + across[i], ys[i] = T(y) + down[i];
    read_bilinear<Count>(maps, map, 1, xs, ys, out, first + kByFlow, y, x);
    read_bilinear<Count>(frames, reference * 3 + 1, 1, xs, ys, scratch, 0, 0, 0);
    const T* green = frames.row(frame * 3 + 1, y) + x;
    T* error = out.row(first + kFlowError, y) + x;
    TS_SIMD for (int i = 0; i < Count; ++i) error[i] = (colours[i] - green[i]) * gain;

    project_run<Count>(homographies.row(pair, 0), out.height, out.width, y, x, xs, ys, within);
    read_bilinear<Count>(maps, map, 1, xs, ys, out, first + kByCamera, y, x);
    read_bilinear<Count>(frames, reference * 3, 3, xs, ys, scratch, 0, 0, 0);
    const T *red = frames.row(frame * 3, y) + x, *blue = frames.row(frame * 3 + 2, y) + x;
    T* change = out.row(first + kChange, y) + x;
    TS_SIMD for (int i = 0; i < Count; ++i) {
      const T distance = std::fabs(colours[i] - red[i]) + std::fabs(colours[Count + i] - green[i]) +
                         std::fabs(colours[2 * Count + i] - blue[i]);
      change[i] = distance * (gain / 3);
    }
  }
};

}  // namespace
}  // namespace torchsal
