"""The error for models outside the theory, and the checks that need no forward pass."""

from functools import lru_cache

from torch import jit, nn
from torch.nn.parameter import is_lazy

# Matched against the names of PyTorch's own classes.
REFUSED_KINDS = {
    "Norm": "normalisation",
    "Conv": "a convolution",
    "Attention": "attention",
    "Transformer": "attention",
    "RNN": "a recurrent layer",
    "Embedding": "an embedding",
}


def not_covered(cause: str) -> ValueError:
    return ValueError(
        f"model has {cause}, which the theory does not cover. It needs a chain of "
        "independent Linear layers with one elementwise activation between them. "
        "The model is unchanged."
    )


def check_modules(model: object) -> tuple[list[nn.Linear], dict[str, nn.Parameter]]:
    """The Linear modules and the parameters of ``model``, unless something in it is refused."""
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
    modules, parameters = dict(model.named_modules()), dict(model.named_parameters())
    for name, module in modules.items():
        module_class: type = type(module)
        if kind := _refused_kind(module_class):
            where = f" at {name!r}" if name else ""
            raise not_covered(f"{kind} ({module_class.__name__}{where})")
    for name, parameter in parameters.items():
        if is_lazy(parameter) or parameter.is_meta or parameter.numel() == 0:
            raise ValueError(
                f"model must have its parameters in memory, but {name!r} is lazy, empty "
                "or on the meta device: run the model once, or call to_empty()"
            )
        if not parameter.is_floating_point():
            raise TypeError(
                f"model must have real floating-point parameters, but {name!r} is {parameter.dtype}"
            )
    linears = [module for module in modules.values() if isinstance(module, nn.Linear)]
    if not linears:
        raise not_covered("no nn.Linear layer")
    return linears, parameters


@lru_cache
def _refused_kind(module_class: type) -> str | None:
    if issubclass(module_class, jit.ScriptModule):
        return "TorchScript code"
    ancestry = " ".join(
        base.__name__
        for base in module_class.__mro__
        if base.__module__.startswith("torch.nn.modules")
    )
    return next((kind for word, kind in REFUSED_KINDS.items() if word in ancestry), None)
