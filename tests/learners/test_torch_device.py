import pytest
import torch
from torch.testing import assert_close

from gridrun.learners import torch_device
from gridrun.learners.torch_device import affine, product


@pytest.mark.parametrize("onednn", [False, True])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("stack", [(), (3,)])
def test_products_match_matmul(stack, transposed, onednn, monkeypatch):
    if onednn and not torch.backends.mkldnn.is_available():
        pytest.skip("torch was built without oneDNN")
    monkeypatch.setattr(torch_device, "HAS_ONEDNN", onednn)
    monkeypatch.setattr(torch_device, "ONEDNN_FROM", 0)
    monkeypatch.setattr(torch_device, "ONEDNN_BLOCK", 20)  # Blocks of 4, 4 and 1 rows.
    generator = torch.Generator().manual_seed(0)
    shapes = (9, 7), (7, 5), (9, 1)
    A, B, bias = (torch.randn(*stack, *shape, generator=generator) for shape in shapes)
    if transposed:
        A, B = A.mT.contiguous().mT, B.mT.contiguous().mT
    out = torch.full((*stack, 9, 5), torch.nan)

    product(A, B, out=out)

    assert_close(out, A @ B)
    assert_close(affine(A, B, bias, scale=2), 2 * (A @ B + bias))
