// What flow reads of an image, and where it stays within one.
#pragma once

#include "../common/sampling.h"

namespace torchsal {
namespace {

// Brightness, its fine detail, and two hues, side by side.
template <class T> struct FlowFeatures {
  static constexpr int kReach = 2;
  Planes<const T> image;
  T* out;
  T brightness, detail, hue;

  TS_FN T grey(int64_t frame, int y, int x) const {
    return T(0.299) * image.clamped_row(frame * 3, y)[x] + T(0.587) * image.clamped_row(frame * 3 + 1, y)[x] +
           T(0.114) * image.clamped_row(frame * 3 + 2, y)[x];
  }

  TS_FN T down(int64_t frame, int y, int x) const {
    return grey(frame, y - kReach, x) + 2 * grey(frame, y, x) + grey(frame, y + kReach, x);
  }

  template <bool Edge> TS_FN void at(int64_t frame, int y, int x) const {
    const int left = column<Edge>(x - kReach, image.width), right = column<Edge>(x + kReach, image.width);
    const T own = grey(frame, y, x), around = down(frame, y, left) + 2 * down(frame, y, x) + down(frame, y, right);
    const T red = image.row(frame * 3, y)[x] - image.row(frame * 3 + 1, y)[x];
    const T yellow = own - image.row(frame * 3 + 2, y)[x];
    T* pixel = out + ((frame * image.height + y) * image.width + x) * 4;
    pixel[0] = brightness * own, pixel[1] = detail * (own - around * T(1.0 / 16));
    pixel[2] = hue * red, pixel[3] = hue * yellow;
  }
};

template <class T> struct StaysInside {
  Planes<const T> flow;
  Planes<uint8_t> out;

  template <bool Edge> TS_FN void at(int64_t frame, int y, int x) const {
    const QuadImage<T> image{nullptr, flow.height, flow.width};
    out.row(frame, y)[x] = image.contains(x + flow.row(frame * 2, y)[x], y + flow.row(frame * 2 + 1, y)[x]);
  }
};

}  // namespace
}  // namespace torchsal
