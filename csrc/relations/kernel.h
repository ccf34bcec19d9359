// The features of pairs of tracked objects. torchsal/ops/track_states.py is the specification, and has the same parts.
#pragma once

#include "../common/body.h"

namespace torchsal {
namespace {

constexpr int kTraits = 9, kEmbedding = 16, kColours = 9, kRelations = 149;

template <class T> struct Vector2 {
  T x, y;
  TS_FN Vector2 operator-(Vector2 other) const { return {x - other.x, y - other.y}; }
  TS_FN Vector2 operator*(T factor) const { return {x * factor, y * factor}; }
  TS_FN Vector2 operator/(Vector2 other) const { return {x / other.x, y / other.y}; }
  TS_FN T dot(Vector2 other) const { return x * other.x + y * other.y; }
  TS_FN T length() const { return std::sqrt(dot(*this)); }
};

template <class T> struct TrackState {
  T frame, time;
  Vector2<T> centre, log_size, ahead, behind;
  T traits[kTraits], embedding[kEmbedding], colours[kColours], weight;
};
constexpr int kStateColumns = sizeof(TrackState<float>) / sizeof(float);

// An object's own state in one frame, and its averages.
enum { kOwn, kRecent, kLonger, kLifelong, kSpans };

// Writes one pair's features in turn.
template <class T> struct PairFeatures {
  using Vector = Vector2<T>;
  const TrackState<T>*first, *second;
  T* next;

  TS_FN void add(T value) { *next++ = clamped(value, T(-8), T(8)); }
  TS_FN void add_size(T value) { add(std::log1p(std::abs(value))); }

  // The velocity at which the object got from the average over `span` to the next longer one.
  static TS_FN Vector velocity(const TrackState<T>* state, int span) {
    const T elapsed = state[span + 1].time - state[span].time;
    return (state[span + 1].centre - state[span].centre) * (elapsed / (elapsed * elapsed + T(0.1)));
  }

  TS_FN void motion() {
    const Vector size{std::exp(greater(first[kLonger].log_size.x, second[kLonger].log_size.x)),
                      std::exp(greater(first[kLonger].log_size.y, second[kLonger].log_size.y))};
    T elapsed[kSpans];
    Vector shift[kSpans];
    TS_UNROLL for (int span = 0; span < kSpans; ++span) {
      elapsed[span] = second[span].time - first[span].time;
      shift[span] = (second[span].centre - first[span].centre) / size;
    }
    // Four velocities before, four after, and the one that leads straight from the first to the second.
    Vector ways[9] = {velocity(first, kRecent) / size,
                      velocity(first, kLonger) / size,
                      first[kOwn].ahead / size,
                      first[kLonger].ahead / size,
                      velocity(second, kRecent) / size,
                      velocity(second, kLonger) / size,
                      second[kOwn].behind / size,
                      second[kLonger].behind / size,
                      shift[kOwn] * (1 / greater(elapsed[kOwn], T(1)))};
    TS_UNROLL for (int span = 0; span < kLifelong; ++span) {
      TS_UNROLL for (int i = 0; i < 8; ++i) add_size(3 * (shift[span] - ways[i] * elapsed[span]).length());
      add_size(3 * shift[span].length());
    }
    TS_UNROLL for (int i = 0; i < 9; ++i) add_size(30 * ways[i].length());
    TS_UNROLL for (int i = 0; i < 4; ++i) add_size(30 * (ways[4 + i] - ways[i]).length());
    const Vector change = shift[kOwn] - shift[kLifelong];
    add_size(3 * shift[kOwn].x), add_size(3 * shift[kOwn].y), add_size(3 * change.x), add_size(3 * change.y);
    add_size(elapsed[kOwn]), add_size(elapsed[kLifelong]), add_size(second->frame - first->frame);

    TS_UNROLL for (int i = 0; i < 9; ++i) ways[i] = ways[i] * (1 / (ways[i].length() + T(0.01)));
    TS_UNROLL for (int i = 0; i < 9; ++i) add(ways[0].dot(ways[i]));
    TS_UNROLL for (int i = 0; i < 9; ++i) add(ways[2].dot(ways[i]));
    TS_UNROLL for (int i = 0; i < 9; ++i) add(ways[8].dot(ways[i]));
  }

  static TS_FN T shared_length(T half, T other, T shift) {
    return greater(lesser(half, shift + other) - greater(-half, shift - other), T(0));
  }

  static TS_FN Vector half_size(const TrackState<T>& state) {
    return {std::exp(state.log_size.x) / 2, std::exp(state.log_size.y) / 2};
  }

  TS_FN void overlap() {
    const Vector half = half_size(*first), other = half_size(*second), shift = second->centre - first->centre;
    const T shared = shared_length(half.x, other.x, shift.x) * shared_length(half.y, other.y, shift.y) / 4;
    add(2 * shared / (half.x * half.y)), add(2 * shared / (other.x * other.y));
    add(clamped(3 * (shift.y + other.y - half.y) / greater(half.y, other.y), T(-2), T(2)));
  }

  template <int Count> static TS_FN T distance(const T* one, T one_scale, const T* other, T other_scale) {
    T squares = 0;
    TS_SIMD_SUM(squares) for (int i = 0; i < Count; ++i) {
      const T difference = one[i] * one_scale - other[i] * other_scale;
      squares += difference * difference;
    }
    return std::sqrt(squares);
  }

  static TS_FN T embedding_length(const TrackState<T>& state) {
    return distance<kEmbedding>(state.embedding, 1, state.embedding, 0);
  }

  // Calls `f` for each average with its like, and then for each one's own frame with the other's whole life.
  template <class F> TS_FN void compare(const F& f) {
    for (int span = 0; span < kSpans; ++span) add(std::log(f(first[span], second[span]) + T(0.1)) + T(0.5));
    add(std::log(f(first[kOwn], second[kLifelong]) + T(0.1)) + T(0.5));
    add(std::log(f(first[kLifelong], second[kOwn]) + T(0.1)) + T(0.5));
  }

  TS_FN void looks() {
    compare([](const TrackState<T>& one, const TrackState<T>& other) {
      return distance<kEmbedding>(one.embedding, 1 / greater(embedding_length(one), T(1e-6)), other.embedding,
                                  1 / greater(embedding_length(other), T(1e-6)));
    });
    compare([](const TrackState<T>& one, const TrackState<T>& other) {
      return distance<kColours>(one.colours, 1, other.colours, 1);
    });
    for (int span = 0; span < kSpans; ++span) {
      const Vector growth = second[span].log_size - first[span].log_size;
      add(3 * growth.x), add(3 * growth.y);
    }
  }

  TS_FN void alone(const TrackState<T>* state) {
    for (int span = kOwn; span < kSpans; span += kLifelong) {
      add(state[span].log_size.x / 2), add(state[span].log_size.y / 2);
      for (int i = 0; i < kTraits; ++i) add(state[span].traits[i]);
    }
    add(3 * embedding_length(state[kLifelong]) - 2);
    for (int span = kRecent; span < kSpans; ++span) add(std::log1p(state[span].weight));
  }
};

template <class T> struct Relations {
  const TrackState<T>* states;
  const int64_t *first, *second;
  T* out;
  int64_t rows;

  // A row out of range gives the nearest one in range.
  TS_FN const TrackState<T>* row(int64_t index) const { return states + kSpans * clamped<int64_t>(index, 0, rows - 1); }

  TS_FN void operator()(int64_t pair) const {
    PairFeatures<T> features{row(first[pair]), row(second[pair]), out + pair * kRelations};
    features.motion();
    features.overlap();
    features.looks();
    features.alone(features.first);
    features.alone(features.second);
  }
};

}  // namespace
}  // namespace torchsal
