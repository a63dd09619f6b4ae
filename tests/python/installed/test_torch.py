"""A user's kernels as PyTorch operators."""

import copy

import my_kernels
import pytest
import torch
import train
from torch.utils._python_dispatch import TorchDispatchMode

OPS = torch.ops.my_kernels


def test_opcheck(device):
    def normal(*shape, **options):
        return torch.randn(shape, device=device, **options)

    x, weight = normal(2, 3, 40, requires_grad=True), normal(40, requires_grad=True)
    for op, arguments in [
        (OPS.rms_norm, (x, weight, 1e-5)),
        (OPS.rms_norm, (normal(3, 40).bfloat16(), normal(40).bfloat16(), 1e-5)),
        (OPS.rms_norm__out, (normal(3, 40), normal(40), 1e-5, normal(3, 40))),
        (OPS.rms_norm__grid, (normal(3, 40), normal(40), 1e-5, [2])),
        (OPS.rms_norm_backward, (normal(3, 40), normal(40), normal(3, 40), 1e-5)),
        (OPS.run_sums, (normal(2, 70),)),
        (OPS.repeat, (torch.arange(5, device=device), 3)),
        (OPS.affine, (normal(2, 9), True, 2.0, 1, 0, "Keep", normal(2, 9))),
    ]:
        assert set(torch.library.opcheck(op.default, arguments).values()) == {"SUCCESS"}


class Reference(train.RmsNorm):
    def forward(self, x):
        return torch.nn.functional.rms_norm(x, self.weight.shape, self.weight, 1e-5)


def models(device):
    ours = torch.nn.Sequential(torch.nn.Linear(16, 72), train.RmsNorm(72), torch.nn.GELU(), torch.nn.Linear(72, 1))
    theirs = copy.deepcopy(ours)
    theirs[1] = Reference(72)
    return ours.to(device), theirs.to(device)


def step(model, x):
    loss = (model(x) - x.mean(-1, keepdim=True)).square().mean()
    loss.backward()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter -= 0.02 * parameter.grad
            parameter.grad.zero_()
    return loss.detach()


@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_model_trains_as_with_pytorchs_own(device, is_compiled):
    ours, theirs = models(device)
    run = torch.compile(ours, fullgraph=True, dynamic=True) if is_compiled else ours
    for rows in [3, 3, 5, 2, 4, 3]:
        x = torch.randn(2, rows, 16, device=device)
        torch.testing.assert_close(step(run, x), step(theirs, x))
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    assert (ours[1].weight != 1).all()


def test_compiled_code_sees_what_is_written(device):
    def twice(x, weight, out):
        my_kernels.rms_norm(x + 1, weight, 1e-5, out=out)
        doubled = out * 2
        my_kernels.affine(doubled, False, 3.0, 1, 0, "Keep", out, grid=2)
        return out + my_kernels.run_sums(x).sum()

    x, weight, outs = (
        torch.randn(3, 24, device=device),
        torch.randn(24, device=device),
        torch.empty(2, 3, 24).to(device),
    )
    compiled = torch.compile(twice, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(x, weight, outs[0]), twice(x, weight, outs[1]))
    torch.testing.assert_close(outs[0], 6 * torch.nn.functional.rms_norm(x + 1, (24,), weight, 1e-5) + 1)


def test_no_gradient_is_lost_in_silence(device):
    x, weight = torch.randn(2, 8, device=device, requires_grad=True), torch.randn(8, device=device)
    with pytest.raises(RuntimeError, match="no autograd formula"):
        my_kernels.run_sums(x).sum().backward()
    with pytest.raises(RuntimeError, match="`out` is written in place"):
        my_kernels.rms_norm(x, weight, 1e-5, out=torch.empty_like(x))
    with pytest.raises(RuntimeError, match="`out_` is written in place"):
        my_kernels.affine(x, False, 1.0, 0, 0, "Keep", torch.empty_like(x))

    factor = torch.randn(2, 8, device=device)
    product = x * factor
    my_kernels.rms_norm(x.detach(), weight, 1e-5, out=factor)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.sum().backward()


def test_modes_and_special_tensors_see_the_operator():
    seen = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            seen.append(op)
            return op(*args, **(kwargs or {}))

    x, weight = torch.randn(2, 3, 8), torch.randn(8)
    with Watch():
        y = my_kernels.rms_norm(x, weight, 1e-5)
    assert seen == [OPS.rms_norm.default]
    assert my_kernels.rms_norm(x.to("meta"), weight.to("meta"), 1e-5).shape == x.shape
    assert torch.equal(my_kernels.rms_norm(torch._neg_view(x), weight, 1e-5), -y)
    assert torch.equal(torch.vmap(lambda x: my_kernels.rms_norm(x, weight, 1e-5))(x), y)
    with torch.inference_mode():
        assert torch.equal(my_kernels.rms_norm(x, weight, 1e-5, out=torch.empty_like(x)), y)
