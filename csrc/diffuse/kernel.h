// One step of a three-term recurrence on a sparse graph, for two channels at once.
#pragma once

#include "../common/body.h"

namespace torchsal {
namespace {

template <class T> struct DiffuseStep {
  const int* links;                                // (nodes, degree); an entry outside [0, nodes) is padding
  const T *weights, *source, *current, *previous;  // `previous` is null for zeros, and may be `next`.
  T* next;
  int nodes, degree;
  const T* factors;  // Of the source, the sum over the links, and the last value but one.

  TS_FN void operator()(int64_t node) const {
    T first = 0, second = 0;
    for (int64_t k = node * degree; k < (node + 1) * degree; ++k) {
      if (unsigned(links[k]) >= unsigned(nodes)) continue;
      const T* other = current + int64_t(links[k]) * 2;
      first += weights[k] * other[0], second += weights[k] * other[1];
    }
    first = factors[0] * source[node * 2] + factors[1] * first;
    second = factors[0] * source[node * 2 + 1] + factors[1] * second;
    if (previous) first += factors[2] * previous[node * 2], second += factors[2] * previous[node * 2 + 1];
    // Values that fade with distance would otherwise end as denormals, which are slow on the CPU.
    next[node * 2] = std::fabs(first) > T(1e-24) ? first : 0;
    next[node * 2 + 1] = std::fabs(second) > T(1e-24) ? second : 0;
  }
};

}  // namespace
}  // namespace torchsal
