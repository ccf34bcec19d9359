// Every operator, with its schema. Include a launcher first.
#pragma once

#include "assignment/op.h"
#include "components/op.h"
#include "diffuse/op.h"
#include "distances/op.h"
#include "flow_features/op.h"
#include "flow_refine/op.h"
#include "flow_search/op.h"
#include "group_boxes/op.h"
#include "mean_shift/op.h"
#include "overlaps/op.h"
#include "paths/op.h"
#include "pointwise/op.h"
#include "pool/op.h"
#include "project/op.h"
#include "reference_planes/op.h"
#include "relations/op.h"
#include "resize/op.h"
#include "rpca/op.h"
#include "slic/op.h"
#include "smooth/op.h"
#include "split_masks/op.h"
#include "stencils/op.h"
#include "surface/op.h"
#include "topology/op.h"
#include "upsample/op.h"
#include "warp/op.h"

#define TS_OPERATORS(X)                                                                                              \
  X(assign, "(Tensor costs) -> Tensor")                                                                              \
  X(blur, "(Tensor image, int reach) -> Tensor")                                                                     \
  X(components, "(Tensor classes, bool corners=True) -> Tensor")                                                     \
  X(diffuse, "(Tensor source, Tensor links, Tensor weights, Tensor schedule) -> Tensor")                             \
  X(dilate, "(Tensor image) -> Tensor")                                                                              \
  X(distances, "(Tensor first, Tensor second) -> Tensor")                                                            \
  X(fit_quadratic,                                                                                                   \
    "(Tensor places, Tensor values, Tensor weights, int iterations, float stiffness, float noise, int convex) -> "   \
    "Tensor")                                                                                                        \
  X(flow_choices, "(Tensor first, Tensor second, Tensor flow, Tensor proposals, float ceiling) -> Tensor")           \
  X(flow_features, "(Tensor image, float brightness, float detail, float hue) -> Tensor")                            \
  X(flow_refine, "(Tensor first, Tensor second, Tensor flow, Tensor stiffness, float texture, int steps) -> Tensor") \
  X(flow_relax_backward,                                                                                             \
    "(Tensor system, Tensor ties, Tensor flow, int steps, Tensor gradient) -> (Tensor, Tensor, Tensor)")             \
  X(flow_search, "(Tensor first, Tensor second, Tensor flow, Tensor proposals, float ceiling) -> Tensor")            \
  X(gradient_norm, "(Tensor image) -> Tensor")                                                                       \
  X(group_boxes, "(Tensor boxes, Tensor scores, float agreement, int most) -> Tensor")                               \
  X(inlier_terms, "(Tensor colours, Tensor expected, Tensor weights, float tolerance) -> Tensor")                    \
  X(link_distances, "(Tensor points, Tensor links) -> Tensor")                                                       \
  X(mean_shift, "(Tensor samples, Tensor weights, Tensor start, float tolerance) -> Tensor")                         \
  X(nearest_centre, "(Tensor image, Tensor centres, float spatial) -> Tensor")                                       \
  X(opponent, "(Tensor rgb) -> Tensor")                                                                              \
  X(orthogonal_rows, "(Tensor matrix) -> Tensor")                                                                    \
  X(overlaps, "(Tensor labels, Tensor values, int regions, int keep) -> (Tensor, Tensor)")                           \
  X(project, "(Tensor images, Tensor sources, Tensor homographies) -> (Tensor, Tensor)")                             \
  X(quadratic_image, "(Tensor fit, int height, int width) -> Tensor")                                                \
  X(reference_planes,                                                                                                \
    "(Tensor frames, Tensor maps, Tensor sources, Tensor flow, Tensor homographies, Tensor gains) -> Tensor")        \
  X(region_bounds, "(Tensor labels, int regions) -> Tensor")                                                         \
  X(region_sums, "(Tensor values, Tensor labels, int regions) -> Tensor")                                            \
  X(relations, "(Tensor states, Tensor first, Tensor second) -> Tensor")                                             \
  X(resize, "(Tensor image, int height, int width) -> Tensor")                                                       \
  X(resize_backward, "(Tensor image, int height, int width) -> Tensor")                                              \
  X(sample, "(Tensor image, Tensor positions) -> Tensor")                                                            \
  X(shortest_paths, "(Tensor start, Tensor links, Tensor costs, int hops, bool bottleneck) -> Tensor")               \
  X(smooth, "(Tensor image, Tensor links, int passes) -> Tensor")                                                    \
  X(smooth_backward, "(Tensor image, Tensor links, int passes, Tensor gradient) -> (Tensor, Tensor)")                \
  X(soft_scale, "(Tensor values, Tensor scales, Tensor offsets, float limit) -> Tensor")                             \
  X(sparse_step,                                                                                                     \
    "(Tensor matrix, Tensor shifted, Tensor low_rank, Tensor thresholds, float decay) -> (Tensor, Tensor)")          \
  X(split_masks, "(Tensor masks, Tensor labels, Tensor numbers) -> (Tensor, Tensor)")                                \
  X(stays_inside, "(Tensor flow) -> Tensor")                                                                         \
  X(steps, "(Tensor image, bool backward) -> Tensor")                                                                \
  X(topology_backward, "(Tensor distances, Tensor rings, Tensor gates, Tensor gradient) -> Tensor")                  \
  X(topology_columns, "(Tensor distances, Tensor rings, Tensor gates) -> Tensor")                                    \
  X(topology_cost, "(Tensor distances, Tensor rings, Tensor gates, float unmatched) -> Tensor")                      \
  X(upsample, "(Tensor values, Tensor guide, Tensor frames, float tolerance) -> Tensor")                             \
  X(upsample_backward,                                                                                               \
    "(Tensor values, Tensor guide, Tensor frames, float tolerance, Tensor gradient) -> (Tensor, Tensor, Tensor)")    \
  X(warp, "(Tensor image, Tensor flow) -> Tensor")

#define TS_DEFINE(name, schema) m.def(#name schema);
#define TS_IMPLEMENT(name, schema) m.impl(#name, TORCH_BOX(&torchsal::name));
