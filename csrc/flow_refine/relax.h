// Jacobi steps with momentum on the flow's linear system, and their adjoint.
#pragma once

#include "../common/body.h"

namespace torchsal {
namespace {

template <class T> struct Neighbours {
  T left, right, up, down;
  TS_FN T dot(const Neighbours& b) const { return left * b.left + right * b.right + up * b.up + down * b.down; }
};

// A pixel and the four around it, as 32-bit offsets within a plane: a frame's few planes have under 2^31 elements.
// Borders repeat.
struct Cross {
  int row, above, below, x, left, right, area;

  template <bool Edge> TS_FN static Cross around(int y, int x, int height, int width) {
    return {y * width,
            greater(y - 1, 0) * width,
            lesser(y + 1, height - 1) * width,
            x,
            column<Edge>(x - 1, width),
            column<Edge>(x + 1, width),
            height * width};
  }

  template <class T> TS_FN T& at(T* frame, int plane) const { return (frame + (plane * area + row))[x]; }

  template <class T> TS_FN Neighbours<T> values(const T* frame, int plane) const {
    const T* own = frame + (plane * area + row);
    return {own[left], own[right], (frame + (plane * area + above))[x], (frame + (plane* area + below))[x]};
  }

  // `frame` has two planes: the tie to the pixel on the right, and to the one below.
  template <class T> TS_FN Neighbours<T> ties(const T* frame) const {
    return {T(left != x) * values(frame, 0).left, at(frame, 0), T(above != row) * values(frame, 1).up, at(frame, 1)};
  }
};

// Chebyshev's sequence for a spectral radius of 0.98. The first step has a momentum of 1.
template <class T> TS_BOTH T momentum_after(int64_t step, T momentum) {
  return 1 / (1 - (step ? T(0.24) * momentum : T(0.48)));
}

template <class T> TS_FN T relaxed(T previous, T solved, T momentum) {
  return previous + momentum * (solved - previous);
}

// `system` has five planes a frame: the inverse of each pixel's symmetric 2 x 2 block, then its right-hand side.
template <class T> struct RelaxFlow {
  const T *system, *ties, *current, *previous;
  T* next;  // May be `previous`, of which a call reads its own pixel only.
  int height, width;
  T momentum;

  TS_FN RelaxFlow of_frame(int64_t frame) const {
    const int64_t start = frame * (height * width), pair = 2 * start;
    return {system + 5 * start, ties + pair, current + pair, previous + pair, next + pair, height, width, momentum};
  }

  template <bool Edge> TS_FN void relax(int y, int x) const {
    const Cross cross = Cross::around<Edge>(y, x, height, width);
    const Neighbours<T> tie = cross.ties(ties);
    const T p = cross.at(system, 3) + tie.dot(cross.values(current, 0));
    const T q = cross.at(system, 4) + tie.dot(cross.values(current, 1));
    const T a = cross.at(system, 0), b = cross.at(system, 1), d = cross.at(system, 2);
    const T u = cross.at(previous, 0), v = cross.at(previous, 1);
    cross.at(next, 0) = relaxed(u, a * p + b * q, momentum);
    cross.at(next, 1) = relaxed(v, b * p + d * q, momentum);
  }

  template <bool Edge> TS_FN void at(int64_t frame, int y, int x) const { of_frame(frame).template relax<Edge>(y, x); }
};

// All steps of a frame by one CPU thread, while its planes are in the cache.
template <class T> struct RelaxFrames {
  RelaxFlow<T> first;
  T* spare;  // The steps write to `first.next` and to this in turns.
  int steps;

  template <class Team> TS_FN void run(int64_t frame, Team team) const {
    RelaxFlow<T> step = first.of_frame(frame);
    T* other = spare + (step.next - first.next);
    for (int number = 0; number < steps; ++number) {
      team.pixels(step.height, step.width, 1, step);
      team.sync();
      T* written = step.next;
      step.previous = step.current, step.current = written, step.next = other, other = written;
      step.momentum = momentum_after(number, step.momentum);
    }
  }
};

// Finds the gradient of a step's output from those of the next two steps, and that of its right-hand side.
template <class T> struct RelaxAdjoint {
  const T *system, *ties, *later_side, *later_output;
  T *output, *side;  // `output` may be `later_output`.
  int height, width;
  T kept, momentum;  // The share of this output in the one two steps later, and this step's momentum.

  template <bool Edge> TS_FN void at(int64_t frame, int y, int x) const {
    const Cross cross = Cross::around<Edge>(y, x, height, width);
    const int64_t pair = 2 * frame * cross.area;
    const T* block = system + 5 * frame * cross.area;
    const Neighbours<T> tie = cross.ties(ties + pair);
    const T u = tie.dot(cross.values(later_side + pair, 0)) + kept * cross.at(later_output + pair, 0);
    const T v = tie.dot(cross.values(later_side + pair, 1)) + kept * cross.at(later_output + pair, 1);
    const T a = cross.at(block, 0), b = cross.at(block, 1), d = cross.at(block, 2);
    cross.at(output + pair, 0) = u, cross.at(output + pair, 1) = v;
    cross.at(side + pair, 0) = momentum * (a * u + b * v), cross.at(side + pair, 1) = momentum * (b * u + d * v);
  }
};

// Adds one step's part to the gradients of the system and the ties.
template <class T> struct RelaxGradients {
  const T *system, *ties, *current, *output, *side;  // The last two are from `RelaxAdjoint`.
  T *by_system, *by_ties;
  int height, width;
  T momentum;

  template <bool Edge> TS_FN void at(int64_t frame, int y, int x) const {
    const Cross cross = Cross::around<Edge>(y, x, height, width);
    const int64_t pair = 2 * frame * cross.area, block = 5 * frame * cross.area;
    const Neighbours<T> tie = cross.ties(ties + pair);
    T sides[2], pulls[2], across = 0, down = 0;
    TS_UNROLL for (int c = 0; c < 2; ++c) {
      const Neighbours<T> values = cross.values(current + pair, c), others = cross.values(side + pair, c);
      const T value = cross.at(current + pair, c), own = cross.at(side + pair, c);
      sides[c] = cross.at(system + block, 3 + c) + tie.dot(values), pulls[c] = momentum * cross.at(output + pair, c);
      across += own * values.right + T(cross.right != x) * others.right * value;
      down += own * values.down + T(cross.below != cross.row) * others.down * value;
      cross.at(by_system + block, 3 + c) += own;
    }
    cross.at(by_system + block, 0) += pulls[0] * sides[0];
    cross.at(by_system + block, 1) += pulls[0] * sides[1] + pulls[1] * sides[0];
    cross.at(by_system + block, 2) += pulls[1] * sides[1];
    cross.at(by_ties + pair, 0) += across, cross.at(by_ties + pair, 1) += down;
  }
};

}  // namespace
}  // namespace torchsal
