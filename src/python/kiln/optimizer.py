"""The library's registry of optimizers."""

import functools
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from kiln import _native
from kiln.arrays.library import DTYPE_NAMES
from kiln.plugin import build_plugin


class State(NamedTuple):
    name: str
    dtype: str  # such as "float32"
    per_row: bool  # One value for a row, instead of one for each weight.


@dataclass(frozen=True, eq=False)
class Optimizer:
    """An optimizer, as its template describes it."""

    name: str
    summary: str
    defaults: dict[str, float]  # of its parameters
    states: tuple[State, ...]
    needs_whole_row: bool  # It sums over a row or reads its width, so splitting columns changes it.
    source: str = field(repr=False)  # what find_optimizer finds it by
    code: object = field(repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return find_optimizer, (self.source,)

    def __deepcopy__(self, memo: object) -> "Optimizer":
        return self


def _describe(fields: tuple[Any, ...], source: str | None = None) -> Optimizer:
    code, name, summary, parameters, states, needs_whole_row = fields
    defaults = {
        key: int(value) if DTYPE_NAMES[dtype] == "int64" else value for key, dtype, value in parameters
    }
    described = tuple(State(key, DTYPE_NAMES[dtype], per_row) for key, dtype, per_row in states)
    return Optimizer(name, summary, defaults, described, needs_whole_row, source or name, code)


@functools.cache
def optimizers() -> tuple[Optimizer, ...]:
    """Those that are built into the library."""
    return tuple(map(_describe, _native.built_in_optimizers()))


def find_optimizer(which: str | os.PathLike[str] | Optimizer) -> Optimizer:
    """Takes a name, or the path of a plug-in (.so) or of a template (.m4), which is compiled once."""
    if isinstance(which, Optimizer):
        return which
    path = Path(which)
    if path.suffix in (".m4", ".so"):
        path = path.expanduser().absolute()
        plugin = build_plugin(path) if path.suffix == ".m4" else path
        return _describe(_native.load_optimizer(os.fsencode(plugin)), str(path))
    for optimizer in optimizers():
        if optimizer.name == which:
            return optimizer
    names = ", ".join(optimizer.name for optimizer in optimizers())
    raise ValueError(
        f"there is no optimizer {os.fspath(which)!r}; give the path of a template (.m4), or one of {names}"
    )
