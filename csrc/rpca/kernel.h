// The two halves of an iteration of robust PCA by inexact augmented Lagrange multipliers.
#pragma once

#include "../common/body.h"

namespace torchsal {
namespace {

// Everything element-wise. `shifted` is data - sparse + multiplier / penalty: the matrix whose singular values
// were shrunk to give `low_rank`.
template <class T> struct SparseStep {
  Planes<const T> matrix, shifted, low_rank;
  const T* thresholds;
  Planes<T> sparse, next;
  T decay;

  template <bool Edge> TS_FN void at(int64_t item, int y, int x) const {
    const T value = matrix.row(item, y)[x], low = low_rank.row(item, y)[x], limit = thresholds[item];
    const T multiplier = (shifted.row(item, y)[x] - low) * decay, rest = value - low + multiplier;
    const T outlier = rest - clamped(rest, -limit, limit);
    sparse.row(item, y)[x] = outlier;
    next.row(item, y)[x] = value - outlier + multiplier;
  }
};

// One-sided Jacobi: rotates pairs of rows, in place, until all rows are orthogonal. Pairs meet as in a round-robin
// tournament, so that a round's pairs share no row and each goes to one warp. It tests its own convergence, where
// a library eigensolver would make the host wait.
struct OrthogonalRows {
  static constexpr int kSweeps = 40;
  static constexpr double kOrthogonal = 1e-12;
  Planes<double> matrix;

  template <class Team> TS_FN void run(int64_t item, Team team) const {
    const int rows = matrix.height, last = (rows - 1) | 1;
    for (int sweep = 0; sweep < kSweeps; ++sweep) {
      bool far = false;
      for (int round = 0; round < last; ++round) {
        for (int pair = team.group; pair <= last / 2; pair += team.groups) {
          const int a = (round + pair) % last, b = pair ? (round + last - pair) % last : last;
          if (b < rows) far |= rotate(matrix.row(item, a), matrix.row(item, b), team);
        }
        team.sync();
      }
      if (!team.any(far)) break;
    }
  }

  // Returns whether another sweep is needed on this pair's account.
  template <class Team> TS_FN bool rotate(double* a, double* b, Team team) const {
    const int width = matrix.width;
    double aa = 0, bb = 0, ab = 0;
    TS_SIMD_SUM(aa, bb, ab) for (int i = team.lane; i < width; i += team.lanes) {
      aa += a[i] * a[i], bb += b[i] * b[i], ab += a[i] * b[i];
    }
    aa = team.group_sum(aa), bb = team.group_sum(bb), ab = team.group_sum(ab);
    if (!(ab * ab > kOrthogonal * kOrthogonal * aa * bb)) return false;
    const double gap = bb - aa, tangent = 2 * ab / (gap + std::copysign(std::sqrt(gap * gap + 4 * ab * ab), gap));
    const double cosine = 1 / std::sqrt(1 + tangent * tangent), sine = cosine * tangent;
    TS_SIMD for (int i = team.lane; i < width; i += team.lanes) {
      const double p = a[i], q = b[i];
      a[i] = cosine * p - sine * q, b[i] = sine * p + cosine * q;
    }
    return ab * ab > 1e-18 * aa * bb;
  }
};

}  // namespace
}  // namespace torchsal
