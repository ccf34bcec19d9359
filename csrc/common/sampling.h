// Bilinear sampling of four-channel images whose channels lie side by side, so that a pixel is one vector load.
#pragma once

#include "body.h"

namespace torchsal {
namespace {

#ifdef __CUDACC__
template <class T> struct Quad {
  T channel[4];
  TS_FN T operator[](int c) const { return channel[c]; }
  TS_FN Quad operator+(const Quad& b) const { return {{channel[0] + b[0], channel[1] + b[1], channel[2] + b[2], channel[3] + b[3]}}; }
  TS_FN Quad operator*(T b) const { return {{channel[0] * b, channel[1] * b, channel[2] * b, channel[3] * b}}; }
  TS_FN Quad operator-(const Quad& b) const { return *this + b * T(-1); }
};
template <class T> TS_FN Quad<T> load_quad(const T* p) { return {{p[0], p[1], p[2], p[3]}}; }
template <class T> TS_FN T absolute_sum(const Quad<T>& q) { return (fabs(q[0]) + fabs(q[2])) + (fabs(q[1]) + fabs(q[3])); }
#else
template <class T> using Quad = Lanes<T, 4>;
template <class T> TS_FN Quad<T> load_quad(const T* p) { return load<Quad<T>>(p); }
template <class T> TS_FN T absolute_sum(const Quad<T>& q) {
  const Quad<T> size = q > -q ? q : -q, pairs = size + Quad<T>{size[2], size[3], size[2], size[3]};
  return pairs[0] + pairs[1];
}
#endif

// Needs at least 2 x 2 pixels. A position outside the image, or NaN, is moved to the border.
template <class T> struct QuadImage {
  const T* data;
  int height, width;

  TS_FN const T* pixel(int64_t frame, int y, int x) const { return data + ((frame * height + y) * width + x) * 4; }

  TS_FN bool contains(T x, T y) const { return (x >= T(-0.5)) & (x <= width - T(0.5)) & (y >= T(-0.5)) & (y <= height - T(0.5)); }

  struct Tap {
    int x, y;
    T right, down;
  };

  TS_FN Tap tap(T x, T y) const {
    x = clamped(x, T(0), T(width - 1)), y = clamped(y, T(0), T(height - 1));
    const int left = lesser(int(x), width - 2), top = lesser(int(y), height - 2);
    return {left, top, x - T(left), y - T(top)};
  }

  TS_FN Quad<T> sample(int64_t frame, const Tap& at) const {
    const T *p = pixel(frame, at.y, at.x), *q = p + int64_t(width) * 4;
    const Quad<T> a = load_quad(p), b = load_quad(p + 4);
    const Quad<T> left = a + (load_quad(q) - a) * at.down, right = b + (load_quad(q + 4) - b) * at.down;
    return left + (right - left) * at.right;
  }
};

}  // namespace
}  // namespace torchsal
