"""Where networks compute, and the quickest way to do so there.

Importing this loads torch, so estimators import it only when they fit.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

# On AMD processors with AVX-512, torch's oneDNN multiplies twice as fast as the MKL behind `mm`.
# Each call costs more, so it gets the products with at least ONEDNN_FROM multiplications.
HAS_ONEDNN = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)
ONEDNN_FROM = 4_000_000
# oneDNN allocates its result. One of this many numbers reuses memory; a huge one gets fresh pages.
ONEDNN_BLOCK = 1 << 20
# Left alone, oneDNN and torch each keep 1,024 compiled shapes, which can take a gigabyte.
for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
    os.environ.setdefault(cache, "64")


@contextmanager
def training_device(gpu: bool) -> Iterator[torch.device]:
    """The GPU if it is wanted and torch sees one, else the CPU. Nothing is differentiated."""
    on_gpu = gpu and torch.cuda.is_available()
    with torch.inference_mode():
        yield torch.device("cuda" if on_gpu else "cpu")
    if on_gpu:
        # Other processes share the GPU, and torch would keep what this one has freed.
        torch.cuda.empty_cache()


def to_device(array: NDArray[Any], device: torch.device) -> Tensor:
    """A contiguous copy. All but integers become float32."""
    dtype = np.int64 if array.dtype.kind == "i" else np.float32
    return torch.from_numpy(np.array(array, dtype=dtype, order="C")).to(device)


def product(A: Tensor, B: Tensor, out: Tensor | None = None) -> Tensor:
    """`A @ B`, for two matrices or two equally long stacks of them."""
    if not _suits_onednn(A, B):
        return (torch.bmm if A.ndim == 3 else torch.mm)(A, B, out=out)
    if out is None:
        out = A.new_empty(*A.shape[:-1], B.shape[-1])
    height = max(ONEDNN_BLOCK // B.shape[-1], 1)
    multiply = torch.ops.mkldnn._linear_pointwise.default
    for left, right, result in zip(A, B.mT, out, strict=True) if A.ndim == 3 else [(A, B.T, out)]:
        for start in range(0, len(left), height):
            rows = slice(start, start + height)
            result[rows] = multiply(left[rows], right, None, "none", [], "")
    return out


def affine(A: Tensor, B: Tensor, bias: Tensor, scale: int = 1) -> Tensor:
    """`scale * (product(A, B) + bias)`."""
    if not _suits_onednn(A, B):
        return (torch.baddbmm if A.ndim == 3 else torch.addmm)(bias, A, B, beta=scale, alpha=scale)
    sums = product(A, B)
    return torch.add(scale * bias, sums, alpha=scale, out=sums)


def _suits_onednn(A: Tensor, B: Tensor) -> bool:
    shape = B.shape
    return A.shape[-2] * shape[-2] * shape[-1] >= ONEDNN_FROM and HAS_ONEDNN and A.is_cpu
