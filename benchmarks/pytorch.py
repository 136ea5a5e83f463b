"""`diagnose` and `init_` beside the loops that one would write by hand."""

import copy
from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor, nn

from ensembletools.torch import diagnose, init_

from .timing import Row, compare


def by_backward_pass(model: nn.Sequential, x: Tensor) -> list[float]:
    """The same table from a forward and a backward pass through a float64 copy."""
    model, x = copy.deepcopy(model).double(), x.double()
    outputs = []
    for module in model:
        x = module(x)
        if isinstance(module, nn.Linear):
            outputs.append(x)
    gradients = torch.autograd.grad(x, outputs, torch.randn_like(x))
    with torch.no_grad():
        return [t.square().mean().item() for t in (*model.parameters(), *outputs, *gradients)]


def by_known_variances(model: nn.Sequential) -> None:
    for layer in model[::2]:
        nn.init.normal_(layer.weight, std=(2 / layer.in_features) ** 0.5)
        nn.init.normal_(layer.bias, std=0.3)


def rows() -> Iterator[Row]:
    for between, width, depth, inputs in [
        (nn.Tanh, 32, 3, 16),
        (nn.GELU, 256, 50, 64),
        (nn.Mish, 256, 50, 64),
        (nn.ReLU, 2048, 10, 256),
    ]:
        modules = [m for _ in range(depth) for m in (nn.Linear(width, width), between())]
        model, x = nn.Sequential(*modules[:-1]), torch.randn(inputs, width)
        shape = f"{between.__name__}, width {width}, depth {depth}, {inputs} inputs"
        peer = {"autograd, float64": partial(by_backward_pass, model, x)}
        yield compare("diagnose", shape, partial(diagnose, model, x), peer)
        peer = {"nn.init.normal_": partial(by_known_variances, model)}
        note = "the peer is told the variances"
        yield compare("init_", shape, partial(init_, model, x), peer, note)
