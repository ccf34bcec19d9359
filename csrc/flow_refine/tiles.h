// The steps of `RelaxFlow` on a GPU. A block takes many steps on a tile of a frame, with the tile's system in
// registers, so memory is read once for them all. Each step spoils one more pixel inwards from a cut edge, so tiles
// overlap.
#pragma once

#include "relax.h"

namespace torchsal {
namespace {

// Covers `length` pixels with `count` tiles of `size`, each of which gives up a `halo` where it meets another.
struct Tiling {
  int length, size, halo, count;

  Tiling(int pixels, int tile, int steps) : length(pixels), size(tile), halo(steps), count(1) {
    if (length > size) count += (length - size + stride() - 1) / stride();
  }

  TS_BOTH int stride() const { return size - 2 * halo; }
  TS_FN int origin(int tile) const { return tile * stride(); }

  // Whether `tile` writes pixel `at`. Exactly one does.
  TS_FN bool owns(int tile, int at) const {
    return at >= (tile ? origin(tile) + halo : 0) && at < (tile + 1 < count ? origin(tile + 1) + halo : length);
  }
};

// A thread keeps `kRun` pixels of a column, and shows their flow to its neighbours in shared memory.
template <class T, int Side> struct RelaxTiles {
  struct alignas(2 * sizeof(T)) Flow {
    T u, v;
  };
  static constexpr int kRun = sizeof(T) == 4 ? 8 : 2;  // As many as fit 128 registers.
  static constexpr int kWidth = Side, kHeight = Side / 8 * kRun, kThreads = kWidth * kHeight / kRun, kResident = 1;
  static constexpr int kMostHalo = kHeight / 4, kSharedBytes = kWidth * kHeight * sizeof(Flow);

  RelaxFlow<T> first;  // The first of the steps, but `next` gets the result of the last. It aliases no input.
  T* before_next;      // Gets the result of the step before the last, or is null.
  Tiling down, across;
  int start, steps;  // The number of the first step, and how many to take.

  struct Pixel {
    T system[5], to_left, to_right, to_below;
    Flow now, before;
  };

  template <class Team> TS_FN void run(int64_t i, Team team, char* shared) const {
    const int tiles = down.count * across.count;
    const int64_t frame = i / tiles;
    const int tile = i - frame * tiles, tile_y = tile / across.count, tile_x = tile % across.count;
    const int column = team.thread() % kWidth, row = team.thread() / kWidth * kRun;
    const int x = across.origin(tile_x) + column, top = down.origin(tile_y) + row;
    const RelaxFlow<T> step = first.of_frame(frame);
    const int area = step.height * step.width;

    Pixel pixels[kRun];
    TS_UNROLL for (int r = 0; r < kRun; ++r) pixels[r] = read(step, top + r, x);
    const T to_above =
        top > 0 && top < step.height && x < step.width ? step.ties[area + (top - 1) * step.width + x] : 0;

    // At the tile's edge a pixel stands in for its neighbour. It then lies in the halo, or its tie is 0.
    Flow* own = reinterpret_cast<Flow*>(shared) + row * kWidth + column;
    const Neighbours<int> places{-(column > 0), column + 1 < kWidth, row > 0 ? -kWidth : 0,
                                 (team.thread() + kWidth < team.threads() ? kRun : kRun - 1) * kWidth};
    T momentum = step.momentum;
    for (int number = start; number < start + steps; ++number) {
      TS_UNROLL for (int r = 0; r < kRun; ++r) own[r * kWidth] = pixels[r].now;
      team.sync();
      relax(pixels, to_above, own, places, momentum);
      momentum = momentum_after(number, momentum);
      team.sync();
    }

    T* before = before_next ? before_next + 2 * frame * area : nullptr;
    TS_UNROLL for (int r = 0; r < kRun; ++r) {
      if (!across.owns(tile_x, x) || !down.owns(tile_y, top + r)) continue;
      const int at = (top + r) * step.width + x;
      step.next[at] = pixels[r].now.u, step.next[area + at] = pixels[r].now.v;
      if (before) before[at] = pixels[r].before.u, before[area + at] = pixels[r].before.v;
    }
  }

  // A pixel outside the frame is all zeros, and stays so.
  TS_FN static Pixel read(const RelaxFlow<T>& step, int y, int x) {
    Pixel pixel = {};
    if (y >= step.height || x >= step.width) return pixel;
    const int area = step.height * step.width, at = y * step.width + x;
    TS_UNROLL for (int c = 0; c < 5; ++c) pixel.system[c] = step.system[c * area + at];
    pixel.to_left = x > 0 ? step.ties[at - 1] : 0, pixel.to_right = step.ties[at],
    pixel.to_below = step.ties[area + at];
    pixel.now = {step.current[at], step.current[area + at]};
    pixel.before = {step.previous[at], step.previous[area + at]};
    return pixel;
  }

  // One step of this thread's pixels. `places` are those of their neighbours in shared memory, from `own`.
  TS_FN static void relax(Pixel* pixels, T to_above, const Flow* own, Neighbours<int> places, T momentum) {
    Flow above = own[places.up];
    TS_UNROLL for (int r = 0; r < kRun; ++r) {
      Pixel& pixel = pixels[r];
      const Flow left = own[r * kWidth + places.left], right = own[r * kWidth + places.right];
      const Flow below = r + 1 < kRun ? pixels[r + 1].now : own[places.down];
      const Neighbours<T> tie{pixel.to_left, pixel.to_right, to_above, pixel.to_below};
      const T p = pixel.system[3] + tie.dot({left.u, right.u, above.u, below.u});
      const T q = pixel.system[4] + tie.dot({left.v, right.v, above.v, below.v});
      const Flow next{relaxed(pixel.before.u, pixel.system[0] * p + pixel.system[1] * q, momentum),
                      relaxed(pixel.before.v, pixel.system[1] * p + pixel.system[2] * q, momentum)};
      above = pixel.before = pixel.now, pixel.now = next, to_above = pixel.to_below;
    }
  }
};

}  // namespace
}  // namespace torchsal
