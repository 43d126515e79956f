"""Runs deterministic operations of a conformance release on the GPU, and prints a digest of their results.

    python tools/operations.py RELEASE FOLDER

FOLDER holds the release as it is installed. Only its library is loaded, so its other dependencies aren't needed.
"""

from __future__ import annotations

import ctypes
import hashlib
import importlib.util
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor


def rand(*shape: int) -> Tensor:
    return torch.rand(shape).cuda()


def integers(*numbers: int) -> Tensor:
    return torch.tensor(numbers).cuda()


def torchsort(m: Any) -> Sequence[Tensor]:
    return m.isotonic_l2(rand(64, 200)), m.isotonic_kl(rand(64, 200), rand(64, 200))


def chamferdist(m: Any) -> Sequence[Tensor]:
    return m.knn_points_idx(rand(2, 500, 3), rand(2, 700, 3), integers(500, 400), integers(700, 650), 4, -1)


def correlation(m: Any) -> Sequence[Tensor]:
    return [m.forward(rand(2, 8, 24, 24), rand(2, 8, 24, 24), 3, 3, 5, 5, *[1] * 8)]


def diso(m: Any) -> Sequence[Tensor]:
    grid = torch.nn.functional.pad(rand(24, 24, 24) - 0.5, [1] * 6, value=1)
    return [*m.CUMCFloat().forward(grid, 0.0), *m.CUDMCFloat().forward(grid, 0.0)]


def neural_renderer(m: Any) -> Sequence[Tensor]:
    repeated, bilinear = 0, 1
    textures, is_updated = rand(50, 4, 4, 4, 3), rand(50).ceil().int()
    return [m.load_textures(rand(32, 32, 3), 0.1 + 0.8 * rand(50, 3, 2), textures, is_updated, repeated, bilinear)]


def deepspeed(m: Any) -> Sequence[Tensor]:
    return m.ds_quantize_fp32(rand(16, 1024), 16, 8), m.ds_quantize_fp16(rand(16, 1024).half(), 16, 4)


def nerfacc(m: Any) -> Sequence[Tensor]:
    boxes = torch.cat([rand(4, 3), 1 + rand(4, 3)], dim=1)
    hits = m.ray_aabb_intersect(rand(500, 3), rand(500, 3) + 0.1, boxes, 0.0, 100.0, -1.0)
    return *hits, m.opencv_lens_undistortion(rand(500, 2) / 2, rand(500, 8) / 50, 1e-6, 10)


def scatter(m: Any) -> Sequence[Tensor]:
    source, bounds, operators = rand(1000, 16), integers(0, 7, 300, 301, 1000), torch.ops.torch_scatter
    return operators.segment_mean_csr(source, bounds, None), *operators.segment_max_csr(source.half(), bounds, None)


def cluster(m: Any) -> Sequence[Tensor]:
    return [torch.ops.torch_cluster.nearest(rand(900, 3), rand(50, 3), integers(0, 400, 900), integers(0, 20, 50))]


def gsplat(m: Any) -> Sequence[Tensor]:
    matrices = m.quat_scale_to_covar_preci_fwd(rand(500, 4), rand(500, 3) + 0.1, True, True, False)
    return *matrices, m.spherical_harmonics_fwd(3, rand(500, 3), rand(500, 16, 3), None)


def mmcv(m: Any) -> Sequence[Tensor]:
    boxes, scores = 1 + 4 * rand(200, 5), rand(200)
    order = scores.argsort(descending=True)
    corners = torch.cat([4 * rand(200, 2), 4 + 4 * rand(200, 2)], dim=1)
    regions = torch.cat([torch.zeros(200, 1).cuda(), corners], dim=1)
    overlaps, pooled, unused, average = rand(200, 200), rand(200, 3, 2, 2), rand(0), 1
    m.bbox_overlaps(corners, corners, overlaps, 0, False, 0)
    m.roi_align_forward(rand(1, 3, 9, 9), regions, pooled, unused, unused, 2, 2, 1.0, 2, average, True)
    return m.nms_rotated(boxes, scores, order, boxes[order], 0.5, 0), m.nms(corners, scores, 0.5, 0), overlaps, pooled


# By release: how its library's name starts, and what to run with it.
OPERATIONS: dict[str, tuple[str, Callable[[Any], Sequence[Tensor]]]] = {
    "torchsort": ("torchsort/isotonic_cuda", torchsort),
    "chamferdist": ("chamferdist/_C", chamferdist),
    "spatial-correlation-sampler": ("spatial_correlation_sampler_backend", correlation),
    "diso": ("diso/_C", diso),
    "neural-renderer-pytorch": ("neural_renderer/cuda/load_textures", neural_renderer),
    "deepspeed": ("deepspeed/ops/quantizer/quantizer_op", deepspeed),
    "nerfacc": ("nerfacc/csrc", nerfacc),
    "torch-scatter": ("torch_scatter/_segment_csr_cuda", scatter),
    "torch-cluster": ("torch_cluster/_nearest_cuda", cluster),
    "gsplat": ("gsplat/csrc", gsplat),
    "mmcv-full": ("mmcv/_ext", mmcv),
}


def loaded(path: Path) -> Any:
    """The module, or None for a library that only registers operators."""
    name = path.name.partition(".")[0]
    torch.ops.load_library(path)
    if not hasattr(ctypes.CDLL(path), f"PyInit_{name}"):
        return None
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def main(release: str, folder: str) -> None:
    library, run = OPERATIONS[release]
    (path,) = Path(folder).absolute().glob(f"{library}*.so")
    torch.manual_seed(0)
    results = [result.cpu().contiguous() for result in run(loaded(path))]
    if not all(result.any() and result.isfinite().all() for result in results):
        sys.exit("a result is empty or not finite, so it would prove nothing")
    print(
        hashlib.sha256(b"".join(bytes(result.view(torch.uint8).flatten().tolist()) for result in results)).hexdigest()
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
