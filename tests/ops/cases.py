"""Arguments for every operator. `size` is a height and a width, chosen to hit both vector and leftover paths."""

from inspect import ismodule

import torch

from torchsal import ops


def labels(low, high, *shape):
    return torch.randint(low, high, shape, dtype=torch.int32)


def pair(batch, size):
    return [torch.rand(batch, *size, 4), torch.rand(batch, *size, 4), 2 * torch.randn(batch, 2, *size)]


def ring(batch, size, rows):
    return [torch.rand(batch, 7, rows, size[1]), labels(-3, 8, batch, size[0], 6), torch.rand(batch, size[0], 6)]


def distinct_ring(batch, size, rows):
    members = torch.rand(batch, size[0], 9).argsort(2)[..., :4].int() - 2
    return [torch.rand(batch, 7, rows, size[1]), members, torch.rand(batch, size[0], 4)]


def scored_boxes(batch, count):
    corners = 3 * torch.rand(batch, 2, count)
    return [
        torch.cat([corners, corners + 2 * torch.rand(batch, 2, count)], 1),
        (9 * torch.rand(batch, count)).floor() / 8 - 0.25,
    ]


def bytes_of(*shape):
    return torch.randint(0, 256, shape, dtype=torch.uint8)


PROPOSALS = [[0, 0, 1, 0, 0, 0], [0, 0, 0, 0, 0, 0.011], [2, -1, 1, 0, 0, 0.013], [-40, 3, 1, 1.5, -2, 0.017]]

# Each name starts with its operator's.
CASES = {
    "assign": lambda b, s: [torch.rand(b * s[0], 4, s[1])],
    "assign-ties": lambda b, s: [labels(0, 3, b, s[0] + 8, s[1]) / labels(0, 4, b, s[0] + 8, s[1]).sign()],
    "assign-many": lambda b, s: [torch.rand(b, s[0] + 8, s[1])],
    "assign-forbidden": lambda b, s: [torch.rand(b, *s) / (torch.rand(b, *s) < 0.3)],
    "blur": lambda b, s: [torch.rand(b, 2, *s), 2],
    "components": lambda b, s: [labels(-1, 6, b, *s) % 4 % 3],
    "components-sides": lambda b, s: [labels(-1, 6, b, *s) % 4 % 3, False],
    "diffuse": (
        lambda b, s: [
            torch.rand(b * s[1], 2),
            labels(-2, b * s[1] + 2, b * s[1], 5),
            torch.rand(b * s[1], 5) / 3,
            torch.randn(4, 3),
        ]
    ),
    "dilate": lambda b, s: [torch.randn(b, 2, *s)],
    "fit_quadratic": lambda b, s: [
        2 * torch.rand(b, 20 + s[1], 2) - 1,
        torch.randn(b, 20 + s[1], 3),
        torch.rand(b, 20 + s[1]),
        3,
        1e-3,
        0.05,
        2,
    ],
    "flow_choices": lambda b, s: [*pair(b, s), torch.tensor(PROPOSALS), 1.5],
    "flow_features": lambda b, s: [torch.rand(b, 3, *s), 0.2, 2.0, 1.5],
    "flow_refine-frames": lambda b, s: [*pair(2 * b, s), torch.rand(2 * b, 2, *s), 0.05, 3],
    **{
        f"flow_relax_backward-{steps}": lambda b, s, n=steps: [
            torch.rand(b, 5, *s) / 3,
            *torch.rand(2, b, 2, *s),
            n,
            torch.randn(b, 2, *s),
        ]
        for steps in (1, 5)
    },
    "group_boxes": lambda b, s: [*scored_boxes(b, s[0] * s[1]), 0.6, 40],
    "region_bounds": lambda b, s: [labels(-1, 30, b, *s), 28],
    "resize_backward-down": lambda b, s: [torch.rand(b, 2, *s), 3 * s[0] + 1, 2 * s[1] - 1],
    "resize_backward-up": lambda b, s: [torch.rand(b, 1, 2 * s[0] + 1, s[1] + 3), *s],
    "smooth_backward": lambda b, s: [*torch.rand(2, b, 2, *s), 2, torch.randn(b, 2, *s)],
    "stays_inside": lambda b, s: [2 * torch.randn(b, 2, *s)],
    **{
        f"topology_backward-{rows}": lambda b, s, r=rows: [*distinct_ring(b, s, r), torch.randn(b, *s)]
        for rows in (2, 3)
    },
    "upsample_backward": lambda b, s: [
        torch.rand(b, 3, 4),
        torch.rand(b, 3, 3, 4),
        torch.rand(b, 3, *s),
        0.1,
        torch.randn(b, *s),
    ],
    "upsample_backward-bytes": lambda b, s: [
        torch.rand(b, 4, 3),
        torch.rand(b, 3, 4, 3),
        bytes_of(b, 3, *s),
        0.1,
        torch.randn(b, *s),
    ],
    "distances": lambda b, s: [torch.rand(b, s[0], 5), torch.rand(b, s[1], 5)],
    "flow_refine": lambda b, s: [*pair(b, s), torch.rand(b, 2, *s), 0.05, 4],
    "flow_refine-long": lambda b, s: [*pair(b, s), torch.rand(b, 2, *s), 0.05, 19],
    "flow_search": lambda b, s: [*pair(b, s), torch.tensor(PROPOSALS), 1.5],
    **{f"gradient_norm-{count}": lambda b, s, c=count: [torch.rand(b, c, *s)] for count in (2, 3, 5)},
    "link_distances": lambda b, s: [torch.rand(b, *s), labels(-1, s[0] + 1, b, s[0], 3).long()],
    "mean_shift": lambda b, s: [torch.rand(b, 4, 3, *s), torch.rand(b, 4, 1, *s), torch.rand(b, 3, *s), 0.2],
    "nearest_centre": lambda b, s: [
        torch.rand(b, 3, *s),
        torch.rand(b, 2, 4, 5) * torch.tensor([1, 1, 1, s[1], s[0]]),
        0.01,
    ],
    "inlier_terms": lambda b, s: [*torch.rand(2, b, 3, *s), torch.rand(b, 1, *s), 0.3],
    "inlier_terms-uniform": lambda b, s: [torch.rand(b, 3, *s), torch.rand(b, 3, 1, 1), torch.rand(b, 1, *s), 0.3],
    "quadratic_image": lambda b, s: [torch.randn(b, 6, 2), *s],
    **{
        f"shortest_paths-{hops}": lambda b, s, n=hops: [
            4 * torch.rand(b, s[0] * s[1]),
            labels(-1, s[0] * s[1] + 1, b, s[0] * s[1], 3).long(),
            torch.rand(b, s[0] * s[1], 3),
            n,
            n == 2,
        ]
        for hops in (2, 3)
    },
    "opponent": lambda b, s: [torch.rand(b, 3, *s)],
    "overlaps": lambda b, s: [labels(-1, 3, b, *s), labels(-2, 42, b, 2, *s), 40, 5],
    **{
        f"project-{turn}": lambda b, s, t=turn: [
            torch.rand(3, 2, *s),
            labels(-1, 4, b).long(),
            torch.eye(3) + t * torch.randn(b, 3, 3),
        ]
        for turn in (0.004, 0.2)
    },
    "reference_planes": lambda b, s: [
        torch.rand(4, 3, *s),
        torch.randn(2, 1, *s),
        labels(-1, 5, b, 5).long(),
        2 * torch.randn(b, 4, *s),
        torch.eye(3) + 0.05 * torch.randn(b, 2, 3, 3),
        1 + torch.rand(b, 1, 1, 1),
    ],
    "region_sums": lambda b, s: [torch.rand(b, 5, *s), labels(-1, 9, b, *s), 8],
    "relations": lambda b, s: [
        3 * torch.rand(b * s[0], 4, 45) - 0.9,
        *torch.randint(-1, b * s[0] + 1, (2, b * s[0] * s[1])),
    ],
    "resize-halving": lambda b, s: [torch.rand(b, 2, 2 * s[0], 2 * s[1]), *s],
    "resize-up": lambda b, s: [torch.rand(b, 1, *s), 2 * s[0] + 1, s[1] + 3],
    "resize-wide": lambda b, s: [torch.rand(b, 1, s[0], 4 * s[1]), s[0] + 2, s[1]],
    "resize-bytes": lambda b, s: [bytes_of(b, 3, 3 * s[0] + 1, 2 * s[1] + 1), *s],
    "sample": lambda b, s: [torch.rand(b, 2, 4, 7), 3 + 3 * torch.randn(b, 2, *s)],
    "sample-line": lambda b, s: [torch.rand(b, 1, 1, 5), 2 + 2 * torch.randn(b, 2, *s)],
    "smooth": lambda b, s: [torch.rand(b, 2, *s), torch.rand(b, 2, *s), 3],
    "smooth-tall": lambda b, s: [*torch.rand(2, b, 2, s[1], s[0]), 2],
    "soft_scale": lambda b, s: [5 * torch.randn(b, *s), *torch.randn(2, s[0], 1), 4.0],
    "sparse_step": lambda b, s: [*torch.randn(3, b, *s), torch.rand(b), 0.6],
    "split_masks": lambda b, s: [torch.rand(b, *s) < 0.7, labels(-1, 5, b, 3, 4), labels(1, 99, 4)],
    "split_masks-sparse": lambda b, s: [torch.rand(b, *s) < 0.02, labels(0, 2, b, 7, 3), labels(1, 99, 2)],
    "steps-ahead": lambda b, s: [torch.rand(b, 3, *s), False],
    "steps-behind": lambda b, s: [torch.rand(b, 1, *s), True],
    **{f"topology_cost-{rows}": lambda b, s, r=rows: [*ring(b, s, r), 0.7] for rows in (1, 2, 3, 5)},
    **{f"topology_columns-{rows}": lambda b, s, r=rows: distinct_ring(b, s, r) for rows in (2, 3)},
    "upsample": lambda b, s: [torch.rand(b, 3, 4), torch.rand(b, 3, 3, 4), torch.rand(b, 3, *s), 0.1],
    "upsample-bytes": lambda b, s: [torch.rand(b, 4, 3), torch.rand(b, 3, 4, 3), bytes_of(b, 3, *s), 0.1],
    "warp": lambda b, s: [torch.rand(b, 3, *s), 2 * torch.randn(b, 2, *s)],
}
CASES = dict(sorted(CASES.items()))


def function(name):
    """Return the Python function of a case's operator."""
    name = name.split("-")[0]
    return next(getattr(module, name) for module in vars(ops).values() if ismodule(module) and hasattr(module, name))


def case(name, device, batch=2, size=(5, 6), dtype=torch.float64):
    """Return the operator, its reference, and arguments."""
    make, public = CASES[name], function(name)

    def moved(value):
        if not isinstance(value, torch.Tensor):
            return value
        return value.to(device, dtype if value.is_floating_point() else value.dtype, copy=True)

    return getattr(torch.ops.torchsal, public.__name__), public.reference, [moved(value) for value in make(batch, size)]
