// Runs kernel bodies on torch's CPU threads, with AVX-512 or AVX2 where the processor has it.
#pragma once

#include <algorithm>

#include "body.h"
#include "tensors.h"

namespace torchsal {
namespace {

template <class F> __attribute__((flatten)) void run_portable(const F& f, int64_t begin, int64_t end) { f(begin, end); }

#if defined(__x86_64__)
template <class F> __attribute__((flatten, target("avx2,fma"))) void run_avx2(const F& f, int64_t begin, int64_t end) {
  f(begin, end);
}

template <class F>
__attribute__((flatten, target("avx2,fma,avx512f,avx512vl,avx512dq,avx512bw"))) void run_avx512(const F& f,
                                                                                                int64_t begin,
                                                                                                int64_t end) {
  f(begin, end);
}

inline bool has_avx512() {
  return __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
}
#endif

template <class F> void parallel(int64_t count, int64_t grain, const F& f) {
  if (count == 0) return;
  ++launches;
  torch::stable::parallel_for(0, count, grain, [&](int64_t begin, int64_t end) {
#if defined(__x86_64__)
    if (has_avx512()) return run_avx512(f, begin, end);
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return run_avx2(f, begin, end);
#endif
    run_portable(f, begin, end);
  });
}

// Calls with Edge == false lie at least `margin` columns from both ends of the row.
// It is not TS_FN, or `flatten` would stop short of the lambdas in a body, and leave them without AVX2.
template <class Body> inline void along_row(const Body& body, int64_t plane, int y, int width, int margin) {
  const int left = std::min(margin, width), right = std::max(left, width - margin);
  for (int x = 0; x < left; ++x) body.template at<true>(plane, y, x);
#pragma GCC ivdep
  for (int x = left; x < right; ++x) body.template at<false>(plane, y, x);
  for (int x = right; x < width; ++x) body.template at<true>(plane, y, x);
}

struct SoloTeam {
  static constexpr int lane = 0, lanes = 1, group = 0, groups = 1;
  static constexpr int thread() { return 0; }
  static constexpr int threads() { return 1; }
  void sync() const {}
  bool any(bool flag) const { return flag; }
  void lower(int* target, int value) const { *target = std::min(*target, value); }
  void raise(int* target, int value) const { *target = std::max(*target, value); }
  void add(int* target, int value) const { *target += value; }
  template <class T> T group_sum(T value) const { return value; }
  Ranked least(Ranked own) const { return own; }
  template <class Body> TS_FN void pixels(int height, int width, int margin, const Body body) const {
    for (int y = 0; y < height; ++y) along_row(body, 0, y, width, margin);
  }
};

struct Launcher {
  static constexpr int64_t kSharedBytes = INT64_MAX;

  explicit Launcher(const Tensor&) {}

  template <class Body> void items(int64_t count, const Body& shared) const {
    parallel(count, 16, [&](int64_t begin, int64_t end) {
      const Body body = shared;
      for (int64_t i = begin; i < end; ++i) body(i);
    });
  }

  template <class Body> void pixels(int64_t planes, int height, int width, int margin, const Body& shared) const {
    if (width == 0) return;
    parallel(planes * height, 16, [&](int64_t begin, int64_t end) {
      const Body body = shared;  // A local copy cannot alias the output, so its fields stay in registers.
      int64_t plane = begin / height;
      int y = begin % height;
      for (int64_t row = begin; row < end; ++row) {
        along_row(body, plane, y, width, margin);
        if (++y == height) y = 0, ++plane;
      }
    });
  }

  template <class Body> void groups(int64_t count, const Body& body) const { teams(count, body); }

  template <class Body> void teams(int64_t count, const Body& shared) const {
    parallel(count, 1, [&](int64_t begin, int64_t end) {
      const Body body = shared;
      for (int64_t i = begin; i < end; ++i) body.run(i, SoloTeam{});
    });
  }

  template <class Body> void blocks(int64_t count, int64_t, int64_t bytes, const Body& shared) const {
    parallel(count, 1, [&](int64_t begin, int64_t end) {
      const Body body = shared;
      std::vector<char> memory(bytes);
      for (int64_t i = begin; i < end; ++i) body.run(i, SoloTeam{}, memory.data());
    });
  }
};

}  // namespace
}  // namespace torchsal
