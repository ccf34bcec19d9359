// Bilinear sampling of four-channel images whose channels lie side by side, so that a pixel is one vector load.
#pragma once

#include "body.h"

namespace torchsal {
namespace {

#ifdef __CUDACC__
template <class T> struct alignas(16) Quad {
  T channel[4];
  TS_FN T operator[](int c) const { return channel[c]; }
  TS_FN Quad operator+(const Quad& b) const {
    return {{channel[0] + b[0], channel[1] + b[1], channel[2] + b[2], channel[3] + b[3]}};
  }
  TS_FN Quad operator*(T b) const { return {{channel[0] * b, channel[1] * b, channel[2] * b, channel[3] * b}}; }
  TS_FN Quad operator-(const Quad& b) const { return *this + b * T(-1); }
};
// `p` must be aligned, as the pixels of a `FramePair` are.
template <class T> TS_FN Quad<T> load_quad(const T* p) { return *reinterpret_cast<const Quad<T>*>(p); }
template <class T> TS_FN void store_quad(T* p, const Quad<T>& q) { p[0] = q[0], p[1] = q[1], p[2] = q[2], p[3] = q[3]; }
#else
template <class T> using Quad = Lanes<T, 4>;
template <class T> TS_FN Quad<T> load_quad(const T* p) { return load<Quad<T> >(p); }
template <class T> TS_FN void store_quad(T* p, const Quad<T>& q) { store(p, q); }
#endif

// Needs at least 2 x 2 pixels. A position outside the image, or NaN, is moved to the border.
template <class T> struct QuadImage {
  const T* data;
  int height, width;

  TS_FN const T* pixel(int64_t frame, int y, int x) const { return data + ((frame * height + y) * width + x) * 4; }

  TS_FN bool contains(T x, T y) const {
    return (x >= T(-0.5)) & (x <= width - T(0.5)) & (y >= T(-0.5)) & (y <= height - T(0.5));
  }

  // Finds the top left of the four pixels around a position, as an offset within a frame, and the position from it.
  TS_FN void locate(T x, T y, int& offset, T& right, T& down) const {
    x = clamped(x, T(0), T(width - 1)), y = clamped(y, T(0), T(height - 1));
    const int left = lesser(int(x), width - 2), top = lesser(int(y), height - 2);
    offset = (top * width + left) * 4, right = x - T(left), down = y - T(top);
  }

  TS_FN Quad<T> blend(const T* top, T right, T down) const {
    const T* bottom = top + width * 4;
    const Quad<T> a = load_quad(top), b = load_quad(top + 4);
    const Quad<T> first = a + (load_quad(bottom) - a) * down, second = b + (load_quad(bottom + 4) - b) * down;
    return first + (second - first) * right;
  }
};

}  // namespace
}  // namespace torchsal
