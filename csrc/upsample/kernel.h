// Joint bilateral upsampling: a bilinear blend of four small pixels, each weighted by its likeness to the large one.
#pragma once

#include "../common/body.h"

namespace torchsal {
namespace {

template <class In, class T> struct JointUpsample {
  Planes<const T> values, guide;
  Planes<const In> frames;
  Planes<T> out;
  T gain, tolerance;  // `gain` scales `frames` to [0, 1]; `tolerance` is a squared difference in colour.

  template <bool Edge> TS_FN void at(int64_t frame, int y, int x) const {
    const T from_y = greater((T(y) + T(0.5)) * (T(values.height) / T(out.height)) - T(0.5), T(0));
    const T from_x = greater((T(x) + T(0.5)) * (T(values.width) / T(out.width)) - T(0.5), T(0));
    const int top = int(from_y), left = int(from_x);
    const T down = from_y - T(top), right = from_x - T(left);
    T total = 0, weights = 0;
    TS_UNROLL for (int k = 0; k < 4; ++k) {
      const int row = lesser(top + k / 2, values.height - 1), col = lesser(left + k % 2, values.width - 1);
      T unlike = tolerance;
      TS_UNROLL for (int c = 0; c < 3; ++c) {
        const T difference = gain * T(frames.row(frame * 3 + c, y)[x]) - guide.row(frame * 3 + c, row)[col];
        unlike += difference * difference;
      }
      const T weight = (k / 2 ? down : 1 - down) * (k % 2 ? right : 1 - right) / unlike;
      total += weight * values.row(frame, row)[col], weights += weight;
    }
    out.row(frame, y)[x] = total / weights;
  }
};

}  // namespace
}  // namespace torchsal
