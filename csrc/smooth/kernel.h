// The domain transform's recursive filter: a first-order filter run there and back along every row and column.
#pragma once

#include "../common/wave.h"

namespace torchsal {
namespace {

// What a pass of the filter reads and writes.
template <class T> struct SmoothingPass {
  Planes<const T> source;  // May be `out`: an element is read and written by one thread only.
  Planes<T> out;
  Planes<const T> links;  // Two planes an image: the link to the pixel on the left, then to the pixel above.
  int channels, squarings;

  // Denormals are slow on the CPU, so what is negligible becomes zero.
  template <class V> TS_FN static V product(V a, V b) { return a * b > T(1e-18) ? a * b : V{}; }

  template <class V> TS_FN V weight(V link) const {
    for (int s = 0; s < squarings; ++s) link = product(link, link);
    return link;
  }
};

// A group takes a row, a wave at a time. Within a wave the recurrence is a scan, so neighbours load side by side.
template <class T> struct SmoothRows {
  using V = typename Wave<T>::Values;
  static constexpr int kSize = Wave<T>::kSize;
  SmoothingPass<T> pass;

  // Turns each element's `own + passed * y[i - Sign]` into the same in terms of the value before the wave.
  template <int Sign, int Reach = 1> TS_FN static void scan(const Wave<T>& wave, V& own, V& passed) {
    if constexpr (Reach < kSize) {
      own += passed * wave.template shifted<Sign * Reach>(own, 0);
      passed = SmoothingPass<T>::product(passed, wave.template shifted<Sign * Reach>(passed, 1));
      scan<Sign, 2 * Reach>(wave, own, passed);
    }
  }

  template <int Sign> TS_FN V filtered(const Wave<T>& wave, V values, V links, V& carry) const {
    V passed = pass.weight(links), own = (1 - passed) * values;
    scan<Sign>(wave, own, passed);
    own += passed * carry;
    carry = wave.template of_lane<(Sign > 0 ? kSize - 1 : 0)>(own);
    return own;
  }

  template <class Group> TS_FN void run(int64_t i, Group group) const {
    const Wave<T> wave{group.lane};
    const int64_t plane = i / pass.out.height;
    const int y = i % pass.out.height, width = pass.out.width;
    const T *in = pass.source.row(plane, y), *links = pass.links.row(plane / pass.channels * 2, y);
    T* out = pass.out.row(plane, y);
    V carry = wave.template of_lane<0>(wave.read(in, 0, width));
    int x = 0;
    for (; x < width; x += kSize) {
      wave.write(out, x, width, filtered<1>(wave, wave.read(in, x, width), wave.read(links, x, width), carry));
    }
    for (x -= kSize; x >= 0; x -= kSize) {
      wave.write(out, x, width,
                 filtered<-1>(wave, wave.read(out, x, width), wave.read(links + 1, x, width - 1), carry));
    }
  }
};

// One call filters a strip of columns at once, which hides the latency of the recurrence. A GPU's thread has one
// column. It loads several rows before it stores any, since a store might alias the next load and so hold it back.
template <class T> struct SmoothColumns {
  static constexpr int kRows = kOnGpu ? 8 : 1;
  SmoothingPass<T> pass;

  TS_FN void operator()(int64_t i) const {
    const int width = pass.out.width, groups = (width + kStrip - 1) / kStrip;
    const int64_t plane = i / groups;
    int x = i % groups * kStrip;
    if (x + kStrip <= width) return filter<kVector, kStrip / kVector>(plane, x);
    for (; x + kVector <= width; x += kVector) filter<kVector, 1>(plane, x);
    for (; x < width; ++x) filter<1, 1>(plane, x);
  }

  template <int Size, int Count> TS_FN void filter(int64_t plane, int x) const {
    using V = Lanes<T, Size>;
    const int64_t width = pass.out.width, last = (pass.out.height - 1) * width;
    const T *in = pass.source.row(plane, 0) + x, *links = pass.links.row(plane / pass.channels * 2 + 1, 0) + x;
    T* out = pass.out.row(plane, 0) + x;
    V carry[Count];
    TS_UNROLL for (int i = 0; i < Count; ++i) store(out + i * Size, carry[i] = load<V>(in + i * Size));
    sweep<Size, Count>(in, links, out, 0, width, carry);
    sweep<Size, Count>(out, links + width, out, last, -width, carry);
  }

  // Filters all rows after the one at offset `at`, `stride` apart.
  template <int Size, int Count>
  TS_FN void sweep(const T* in, const T* links, T* out, int64_t at, int64_t stride, Lanes<T, Size>* carry) const {
    int left = pass.out.height - 1;
    for (; left >= kRows; left -= kRows) advance<Size, Count, kRows>(in, links, out, at, stride, carry);
    for (; kRows > 1 && left > 0; --left) advance<Size, Count, 1>(in, links, out, at, stride, carry);
  }

  template <int Size, int Count, int Rows>
  TS_FN void advance(const T* in, const T* links, T* out, int64_t& at, int64_t stride, Lanes<T, Size>* carry) const {
    using V = Lanes<T, Size>;
    TS_UNROLL for (int i = 0; i < Count; ++i) {
      V values[Rows], ties[Rows];
      TS_UNROLL for (int r = 0; r < Rows; ++r) {
        const int64_t place = at + (r + 1) * stride + i * Size;
        values[r] = load<V>(in + place), ties[r] = load<V>(links + place);
      }
      TS_UNROLL for (int r = 0; r < Rows; ++r) {
        const V weight = pass.weight(ties[r]);
        carry[i] = (1 - weight) * values[r] + weight * carry[i];
        store(out + (at + (r + 1) * stride + i * Size), carry[i]);
      }
    }
    at += Rows * stride;
  }
};

// Takes `gradient` from the output of one pass along one axis back to its input, in place, and adds to that of the
// links. One call takes a line in all channels, since they share its links.
template <class T> struct SmoothingAdjoint {
  SmoothingPass<T> pass;  // As it was run.
  Planes<T> gradient, link_gradient, there;
  bool vertical;

  TS_FN void operator()(int64_t i) const {
    const int lines = vertical ? there.width : there.height, length = vertical ? there.height : there.width;
    const int64_t frame = i / lines, along = vertical ? there.width : 1, last = (length - 1) * along;
    const int64_t start = i % lines * (vertical ? 1 : there.width);
    const T* links = pass.links.row(frame * 2 + vertical, 0) + start;
    T *by_link = link_gradient.row(frame * 2 + vertical, 0) + start, *halfway = there.row(frame, 0) + start;
    for (int64_t plane = frame * pass.channels; plane < (frame + 1) * pass.channels; ++plane) {
      const T *in = pass.source.row(plane, 0) + start, *out = pass.out.row(plane, 0) + start;
      T* by_value = gradient.row(plane, 0) + start;
      T value = 0, carry = 0, before = 0, slope;
      for (int64_t at = 0; at <= last; at += along) {  // Undoes the way back, and repeats the way there.
        halfway[at] = value = in[at] + before * (value - in[at]);
        carry = flushed(by_value[at] + before * carry);
        before = at < last ? weight(links[at + along], slope) : 0;
        if (at < last) by_link[at + along] += slope * carry * (out[at + along] - value);
        by_value[at] = carry * (1 - before);
      }
      for (int64_t at = last; at >= 0; at -= along) {
        carry = flushed(by_value[at] + before * carry);
        before = at > 0 ? weight(links[at], slope) : 0;
        if (at > 0) by_link[at] += slope * carry * (halfway[at - along] - in[at]);
        by_value[at] = carry * (1 - before);
      }
    }
  }

  TS_FN static T flushed(T value) { return std::fabs(value) < T(1e-30) ? T(0) : value; }

  TS_FN T weight(T link, T& slope) const {
    slope = 1;
    for (int s = 0; s < pass.squarings; ++s) slope *= 2 * link, link = SmoothingPass<T>::product(link, link);
    return link;
  }
};

}  // namespace
}  // namespace torchsal
