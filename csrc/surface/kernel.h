// A robust fit of quadratics to values at scattered places, by reweighted least squares in float64.
#pragma once

#include "../common/body.h"

namespace torchsal {
namespace {

// The symmetric system of the six terms 1, x, y, xx, xy and yy.
struct NormalEquations {
  double lower[6][6];

  // Leaves L of L D L' below the diagonal, and 1 / D on it.
  TS_FN void factorise() {
    TS_UNROLL for (int k = 0; k < 6; ++k) {
      lower[k][k] = 1 / lower[k][k];
      TS_UNROLL for (int i = 5; i > k; --i) {
        const double factor = lower[i][k] * lower[k][k];
        TS_UNROLL for (int j = k + 1; j <= i; ++j) lower[i][j] -= factor * lower[j][k];
        lower[i][k] = factor;
      }
    }
  }

  TS_FN void solve(double (&side)[6]) const {
    TS_UNROLL for (int i = 1; i < 6; ++i) { TS_UNROLL for (int k = 0; k < i; ++k) side[i] -= lower[i][k] * side[k]; }
    TS_UNROLL for (int i = 5; i >= 0; --i) {
      side[i] *= lower[i][i];
      TS_UNROLL for (int k = i + 1; k < 6; ++k) side[i] -= lower[k][i] * side[k];
    }
  }
};

// A group takes one problem. Each of its lanes keeps to its own points, and all of them solve the same small system.
template <class T> struct FitQuadratic {
  const T *places, *values, *weights;
  double* scratch;  // (problems, 2, points): each point's say in this iteration, and its squared residual.
  T* fits;          // (problems, 6, channels)
  int points, channels, iterations, convex;
  double stiffness, noise;

  TS_FN void terms(int64_t point, double (&term)[6]) const {
    const T x = places[point * 2], y = places[point * 2 + 1];
    term[0] = 1, term[1] = x, term[2] = y, term[3] = x * x, term[4] = x * y, term[5] = y * y;
  }

  TS_FN static double from_bits(int64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
  }

  // The upper median, by bisection: doubles from zero up are in the order of their bits.
  template <class Group> TS_FN double median(const double* squares, Group group) const {
    int64_t low = 0, high = int64_t(0x7ff) << 52;
    while (low < high) {
      const int64_t middle = low + (high - low) / 2;
      const double bound = from_bits(middle);
      int64_t below = 0;
      TS_SIMD_SUM(below) for (int i = group.lane; i < points; i += group.lanes) below += squares[i] <= bound;
      if (group.group_sum(int(below)) > points / 2) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return from_bits(low);
  }

  template <class Group> TS_FN NormalEquations system(int64_t first, const double* says, Group group) const {
    NormalEquations normal = {};
    for (int i = group.lane; i < points; i += group.lanes) {
      double term[6];
      terms(first + i, term);
      TS_UNROLL for (int a = 0; a < 6; ++a) {
        TS_UNROLL for (int b = 0; b <= a; ++b) normal.lower[a][b] += says[i] * term[a] * term[b];
      }
    }
    TS_UNROLL for (int a = 0; a < 6; ++a) {
      TS_UNROLL for (int b = 0; b <= a; ++b) normal.lower[a][b] = group.group_sum(normal.lower[a][b]);
      normal.lower[a][a] += 1e-8 + (a > 2 ? stiffness : 0);
    }
    normal.factorise();
    return normal;
  }

  template <class Group>
  TS_FN void fit_channel(int64_t problem, int c, const NormalEquations& normal, Group group) const {
    const int64_t first = problem * points;
    double *says = scratch + 2 * first, *squares = says + points, fit[6] = {}, term[6];
    for (int i = group.lane; i < points; i += group.lanes) {
      terms(first + i, term);
      TS_UNROLL for (int a = 0; a < 6; ++a) fit[a] += says[i] * values[(first + i) * channels + c] * term[a];
    }
    TS_UNROLL for (int a = 0; a < 6; ++a) fit[a] = group.group_sum(fit[a]);
    normal.solve(fit);
    for (int i = group.lane; i < points; i += group.lanes) {
      terms(first + i, term);
      double residual = values[(first + i) * channels + c];
      TS_UNROLL for (int a = 0; a < 6; ++a) residual -= fit[a] * term[a];
      squares[i] = (c > 0 ? squares[i] : 0) + residual * residual;
    }
    if (group.lane > 0) return;
    TS_UNROLL for (int a = 0; a < 6; ++a) fits[(problem * 6 + a) * channels + c] = T(fit[a]);
  }

  template <class Group> TS_FN void run(int64_t problem, Group group) const {
    const int64_t first = problem * points;
    double *says = scratch + 2 * first, *squares = says + points, total = 0;
    for (int i = group.lane; i < points; i += group.lanes) total += weights[first + i];
    const double share = 1 / (group.group_sum(total) + 1e-12);
    for (int i = group.lane; i < points; i += group.lanes) says[i] = weights[first + i] * share;
    for (int iteration = 0; iteration < iterations; ++iteration) {
      if (iteration > 0) {
        const double scale = std::sqrt(median(squares, group) + 1e-10) + noise, falloff = 1 / (scale * scale);
        TS_SIMD for (int i = group.lane; i < points; i += group.lanes) {
          const double spread = 1 + squares[i] * falloff;
          says[i] = weights[first + i] * share / (iteration < convex ? std::sqrt(spread) : spread);
        }
      }
      const NormalEquations normal = system(first, says, group);
      for (int c = 0; c < channels; ++c) fit_channel(problem, c, normal, group);
    }
  }
};

}  // namespace
}  // namespace torchsal
