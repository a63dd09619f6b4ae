"""Trains a compiled model that has our RMSNorm. Without a GPU the kernels run on the simulator."""

from typing import Any

import my_kernels
import torch


def save(ctx: Any, inputs: tuple[torch.Tensor, torch.Tensor, float], output: torch.Tensor) -> None:
    x, weight, ctx.epsilon = inputs
    ctx.save_for_backward(x, weight)


def backward(ctx: Any, dy: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, None]:
    x, weight = ctx.saved_tensors
    dx, shares = my_kernels.rms_norm_backward(x, weight, dy.contiguous(), ctx.epsilon)
    return dx, shares.reshape(-1, len(weight)).sum(0).to(weight.dtype), None


torch.library.register_autograd("my_kernels::rms_norm", backward, setup_context=save)


class RmsNorm(torch.nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(width))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return my_kernels.rms_norm(x, self.weight, 1e-5)


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = torch.nn.Sequential(torch.nn.Linear(16, 96), RmsNorm(96), torch.nn.Linear(96, 1)).to(device)
    compiled, optimizer = torch.compile(model, fullgraph=True), torch.optim.SGD(model.parameters(), lr=0.005)
    x = torch.randn(8, 16, device=device)
    for step in range(10):
        loss = torch.nn.functional.mse_loss(compiled(x), x.mean(-1, keepdim=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step}: the loss is {loss.item():.5f}")


if __name__ == "__main__":
    main()
