// What a kernel body may use. A body is a plain struct that compiles for the CPU and for CUDA, in one of five forms:
//   items   operator()(int64_t i)                                 one call an item
//   pixels  template <bool Edge> at(int64_t plane, int y, int x)  one call a pixel, vectorised along x on the CPU
//   groups  template <class Group> run(int64_t i, Group group)    a CUDA warp, or one CPU thread, an item
//   teams   template <class Team> run(int64_t i, Team team)       a CUDA block, or one CPU thread, an item
//   blocks  run(int64_t i, Team team, char* shared)               the same with shared memory, and up to Body::kThreads
// Calls of one launch run in any order, so none may read what another writes.
#pragma once

#include <climits>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#define TS_PRAGMA(...) _Pragma(#__VA_ARGS__)
#ifdef __CUDACC__
#define TS_FN __device__ __forceinline__
#define TS_BOTH __host__ __device__ __forceinline__
#define TS_UNROLL _Pragma("unroll")
#define TS_UNROLL_BY(count) TS_PRAGMA(unroll count)
#define TS_INDEPENDENT TS_UNROLL_BY(1)  // No turn of the loop reads what another writes. A thread takes few.
#define TS_SIMD
#define TS_SIMD_SUM(...)
#else
#define TS_FN inline __attribute__((always_inline))
#define TS_BOTH TS_FN
#define TS_UNROLL _Pragma("GCC unroll 32")
#define TS_UNROLL_BY(count)
#define TS_INDEPENDENT _Pragma("GCC ivdep")
#define TS_SIMD _Pragma("omp simd")
#define TS_SIMD_SUM(...) TS_PRAGMA(omp simd reduction(+ : __VA_ARGS__))
#endif

namespace torchsal {
// Internal linkage keeps the CPU and CUDA libraries, which share every name, from binding to each other.
namespace {

// Neighbouring elements that one call takes where a body vectorises by itself. On a GPU, threads are the lanes.
#if defined(__CUDACC__) || defined(TS_EMULATE_CUDA)
constexpr int kVector = 1, kStrip = 1;
#else
constexpr int kVector = 8, kStrip = 32;
#endif
constexpr bool kOnGpu = kVector == 1;
constexpr int strips(int64_t count) { return static_cast<int>((count + kStrip - 1) / kStrip); }

// Calls `f(Width<n>{}, x)` so that runs of n columns from x cover strip `strip` of a row. The last strip moves back
// to overlap the one before it, which the same CPU thread has written with the same values.
template <int N> struct Width {
  static constexpr int value = N;
};
template <class F> TS_FN void for_strip(int strip, int width, const F& f) {
  if (width >= kStrip) return f(Width<kStrip>{}, strip * kStrip + kStrip <= width ? strip * kStrip : width - kStrip);
  int x = 0;
  for (; x + kVector <= width; x += kVector) f(Width<kVector>{}, x);
  for (; x < width; ++x) f(Width<1>{}, x);
}

// Unlike std::min and std::max, these vectorise and exist on the device. A NaN in `a` gives `b`.
template <class T> TS_FN T lesser(T a, T b) { return a < b ? a : b; }
template <class T> TS_FN T greater(T a, T b) { return a > b ? a : b; }
template <class T> TS_FN T clamped(T value, T low, T high) { return lesser(greater(value, low), high); }

// `a / b` to two units in the last place, for `b` under 2^126. A GPU's exact division branches, which holds loads back.
template <class T> TS_FN T quotient(T a, T b) { return a / b; }
#ifdef __CUDACC__
TS_FN float quotient(float a, float b) { return __fdividef(a, b); }
#endif

// A thread's entry for `team.least`, which finds the least key, and the least rank that has it.
struct Ranked {
  int64_t key = INT64_MAX;
  int rank = INT_MAX;
};

// An integer that sorts as `value` does, with NAN last. A minimum of integers vectorises, and a warp finds one faster.
TS_FN int64_t sort_key(double value) {
  int64_t bits;
  std::memcpy(&bits, &value, sizeof bits);
  return bits < 0 ? bits ^ INT64_MAX : bits;
}

// `Count` values that arithmetic treats as one.
template <class T, int Count> struct LanesOf {
#ifndef __CUDACC__
  typedef T type __attribute__((vector_size(Count * sizeof(T))));
#endif
};
template <class T> struct LanesOf<T, 1> {
  using type = T;
};
template <class T, int Count> using Lanes = typename LanesOf<T, Count>::type;

template <class V, class T> TS_FN V load(const T* source) {
  if constexpr (sizeof(V) == sizeof(T)) {
    return *source;
  } else {
    V value;
    std::memcpy(&value, source, sizeof value);
    return value;
  }
}

template <class V, class T> TS_FN void store(T* target, V value) {
  if constexpr (sizeof(V) == sizeof(T)) {
    *target = value;
  } else {
    std::memcpy(target, &value, sizeof value);
  }
}

template <class V, class From> TS_FN V converted(From values) {
#ifndef __CUDACC__
  if constexpr (!std::is_arithmetic_v<V>)
    return __builtin_convertvector(values, V);
  else
#endif
    return V(values);
}

// Column `x`, held inside the row. The launcher promises that calls with Edge == false need no such care.
template <bool Edge> TS_FN int column(int x, int width) { return Edge ? clamped(x, 0, width - 1) : x; }

// A contiguous stack of height x width planes. Offsets are 64-bit.
template <class T> struct Planes {
  T* data;
  int height, width;
  TS_FN T* row(int64_t plane, int y) const { return data + (plane * height + y) * width; }
  TS_FN T* clamped_row(int64_t plane, int y) const { return row(plane, clamped(y, 0, height - 1)); }
};

}  // namespace
}  // namespace torchsal
