"""Batched operators for the CPU and CUDA. They script, export and compile, and need nothing but torch."""

from .adjacent import Adjacency, adjacency, flow_adjacency
from .assignment import assign
from .comparing import reference_planes
from .connected_components import components
from .diffusion import diffuse
from .flow import dense_flow, resize_flow, reverse_flow
from .flow_reading import flow_features, stays_inside
from .flow_refining import flow_refine
from .flow_searching import flow_search
from .grouping import group_boxes
from .low_rank import factored_pca
from .mode_seeking import mean_shift
from .native import kernel_status
from .pairwise import distances, link_distances
from .paths import shortest_paths
from .pool import region_bounds, region_means, region_sums
from .projecting import project
from .region_overlaps import overlaps
from .resizing import resize
from .reweighting import inlier_terms
from .rpca import Decomposition, RobustPCA, robust_pca
from .sampling import sample, warp
from .scaling import soft_scale
from .smoothing import domain_transform, smooth
from .splitting import split_masks
from .stencils import blur, dilate, gradient_norm, steps
from .superpixels import Superpixels, nearest_centre, slic
from .surfaces import fit_quadratic, quadratic_image
from .switch import references, use_kernels
from .topology import topology_columns, topology_cost
from .track_states import relations
from .upsampling import upsample

__all__ = [
    "Adjacency",
    "Decomposition",
    "RobustPCA",
    "Superpixels",
    "adjacency",
    "assign",
    "blur",
    "components",
    "dense_flow",
    "diffuse",
    "dilate",
    "distances",
    "domain_transform",
    "factored_pca",
    "fit_quadratic",
    "flow_adjacency",
    "flow_features",
    "flow_refine",
    "flow_search",
    "gradient_norm",
    "group_boxes",
    "inlier_terms",
    "kernel_status",
    "link_distances",
    "mean_shift",
    "nearest_centre",
    "overlaps",
    "project",
    "quadratic_image",
    "reference_planes",
    "references",
    "region_bounds",
    "region_means",
    "region_sums",
    "relations",
    "resize",
    "resize_flow",
    "reverse_flow",
    "robust_pca",
    "sample",
    "shortest_paths",
    "slic",
    "smooth",
    "soft_scale",
    "split_masks",
    "stays_inside",
    "steps",
    "topology_columns",
    "topology_cost",
    "upsample",
    "use_kernels",
    "warp",
]
