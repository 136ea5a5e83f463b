"""What a tensor inside a running model is, as a function of the last Linear's output.

Each torch call is kept as a closure, so an activation can be replayed on other numbers
however it was written: as a module, a function, a formula or in place.
"""

from collections.abc import Callable, Hashable
from types import NoneType
from typing import Any, NamedTuple
from weakref import ref

import torch
from torch import Tensor

RESHAPES = {"view", "view_as", "reshape", "reshape_as", "flatten", "unflatten"}
RESHAPES |= {"squeeze", "unsqueeze", "contiguous"}
CASTS = {"to", "type", "type_as", "float", "double", "half", "bfloat16", "cpu", "cuda"}
DROPOUTS = {"dropout", "dropout_", "dropout1d", "dropout2d", "dropout3d"}


class Signal(NamedTuple):
    """``function`` of the preactivations of ``layer``, where layer 0 is the input."""

    layer: int
    function: Callable[[Tensor], Tensor] = lambda z: z
    recipe: Hashable = ()  # equal recipes are the same calls, and so the same function
    operations: tuple[str, ...] = ()
    keep: float = 1.0  # the probability of surviving dropout
    dropped_early: bool = False  # dropout came before some operation
    skip: str | None = None  # the operation that joined two layers


class Signals:
    """The signal of each live tensor that depends on the model's input."""

    def __init__(self) -> None:
        # A view shares its base's one-item list, so that in-place calls reach both.
        self._cells: dict[int, tuple[ref[Tensor], list[Signal]]] = {}

    def start(self, tensor: Tensor, layer: int) -> None:
        self._cells[id(tensor)] = ref(tensor), [Signal(layer)]

    def of(self, value: object) -> Signal | None:
        entry = self._cells.get(id(value))
        # The id of a dead tensor may have passed to something else.
        return entry[1][0] if entry and entry[0]() is value else None

    def record(
        self,
        call: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        result: object,
    ) -> None:
        """Give a signal to each tensor that ``call(*args, **kwargs)`` made or changed."""
        name = call.__name__
        outputs = tensors_in(args[0] if name == "__setitem__" else result)
        if not outputs:
            return
        first = self.of(args[0]) if args else None
        if name in RESHAPES or (name in CASTS and args[0].is_floating_point()):
            if first:
                self._cells[id(outputs[0])] = ref(outputs[0]), self._cells[id(args[0])][1]
            return
        if first and name in DROPOUTS:
            signal = first._replace(keep=first.keep * _keep(*args, **kwargs))
        elif first and name in CASTS:
            signal = first._replace(
                function=lambda z: first.function(z).double(), recipe=(name, first.recipe)
            )
        elif sources := [s for s in map(self.of, tensors_in((args, kwargs))) if s]:
            recipe = call, *kwargs, *map(self._ingredient, (*args, *kwargs.values()))
            signal = _joined(sources, name, self._replay(call, args, kwargs), recipe)
        else:
            return
        base = outputs[0]._base
        if first and outputs[0] is args[0] and base is not None:
            outputs.append(base)  # writing to a slice changes what it was cut from
        for output in outputs:
            if self.of(output):
                self._cells[id(output)][1][0] = signal
            else:
                self._cells[id(output)] = ref(output), [signal]

    def _ingredient(self, value: object) -> Hashable:
        """One argument's part in a recipe. Any but the plainest is unlike every other."""
        if signal := self.of(value):
            return signal.recipe
        return repr(value) if type(value) in (bool, int, float, str, NoneType) else object()

    def _replay(
        self, call: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Callable[[Tensor], Tensor]:
        positional = [self._argument(value) for value in args]
        named = {key: self._argument(value) for key, value in kwargs.items()}

        def function(z: Tensor) -> Any:
            values = [value(z) for value in positional]
            result = call(*values, **{key: value(z) for key, value in named.items()})
            return values[0] if result is None else result

        return function

    def _argument(self, value: Any) -> Callable[[Tensor], Any]:
        """How to rebuild one argument in a replay: a copy, as the call may write to it."""
        if signal := self.of(value):
            return lambda z: signal.function(z).clone()
        if isinstance(value, Tensor) and value.is_floating_point() and value.numel():
            constant = value.detach().to("cpu", torch.float64)
            if constant.min() == constant.max():  # such as one PReLU slope per neuron
                constant = constant.min()
            return lambda z: constant.clone()
        return lambda z: value


def tensors_in(value: object) -> list[Tensor]:
    """The tensors in nested tuples, lists and dictionaries."""
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, dict):
        value = list(value.values())
    return (
        [t for item in value for t in tensors_in(item)] if isinstance(value, tuple | list) else []
    )


def _keep(_: Tensor, p: float, train: bool = True, training: bool = True, **__: bool) -> float:
    """``torch.dropout`` calls its switch ``train``, and ``F.dropout`` ``training``."""
    return 1 - p if train and training else 1.0


def _joined(
    sources: list[Signal], name: str, function: Callable[[Tensor], Tensor], recipe: Hashable
) -> Signal:
    name = name.strip("_")
    layers = {source.layer for source in sources}
    operations = [operation for source in sources for operation in source.operations]
    skips = [source.skip for source in sources if source.skip]
    keep = min(source.keep for source in sources)
    return Signal(
        layer=max(layers),
        function=function,
        recipe=recipe,
        operations=tuple(dict.fromkeys([*operations, name])),
        keep=keep,
        dropped_early=keep < 1,
        skip=next(iter(skips), name if len(layers) > 1 else None),
    )
