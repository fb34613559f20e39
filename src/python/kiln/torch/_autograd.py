"""Turns all the lookups that one backward() reaches into one update.

Every lookup takes the module's anchor, an empty parameter, as an input. Its backward only hands its
gradient in. Autograd reaches the anchor once all of them have run, and a hook there makes the update.
"""

import functools
import weakref
from typing import Any, NamedTuple

import torch
from torch import Tensor

from kiln.arrays.torch import LIBRARY
from kiln.torch._engine import Batch, Engine

_current_backward = torch._C._current_graph_task_id
_OUTSIDE_BACKWARD = -1


class _Gradient(NamedTuple):
    batch: Batch
    values: Tensor
    stream: int  # on which it is ready


class _Pending:
    """What one backward() has handed in. That backward owns it, so one that fails leaves nothing behind."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.gradients: list[_Gradient] = []
        self.updated = False
        self.until_end = False  # Backwards nested in it take part, and the anchor does not wait for those.

    def add(self, batch: Batch, gradient: Tensor) -> None:
        if self.updated:
            raise RuntimeError(
                "this backward() has already updated the tables, and now reaches a lookup in a "
                "reentrant checkpoint; pass use_reentrant=False"
            )
        self.gradients.append(_Gradient(batch, gradient, LIBRARY.place(gradient)[1]))

    def update(self) -> None:
        gradients, self.gradients, self.updated = self.gradients, [], True
        stream = LIBRARY.place(self.engine.storage.like)[1]
        for gradient in gradients:
            if gradient.stream != stream:
                _join_stream(gradient)
        self.engine.train([gradient[:2] for gradient in gradients])

    def end(self) -> None:
        if self.until_end and self.gradients:
            self.update()


def _join_stream(gradient: _Gradient) -> None:
    cuda: Any = torch.cuda
    device = gradient.values.device
    current = cuda.current_stream(device)
    current.wait_stream(
        cuda.ExternalStream(gradient.stream, device) if gradient.stream else cuda.default_stream(device)
    )
    for tensor in (*gradient.batch[:3], gradient.values):
        if tensor is not None:
            tensor.record_stream(current)


class Trainer:
    """Connects an engine to autograd."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.anchor: Tensor | None = None
        self._hooks: list[Any] = []
        self._pending = weakref.WeakValueDictionary[int, _Pending]()

    def watch(self, anchor: Tensor) -> None:
        for hook in self._hooks:
            hook.remove()
        # A hook can be added only while the tensor requires a gradient, and stays when that changes.
        trains = anchor.requires_grad
        if anchor.is_leaf:
            anchor.requires_grad_(True)
        self._hooks = [anchor.register_hook(functools.partial(_reach_anchor, self._pending))]
        if anchor.is_leaf:
            self._hooks.append(anchor.register_post_accumulate_grad_hook(_forget_gradient))
            anchor.requires_grad_(trains)
        self.anchor = anchor

    def pending(self) -> _Pending:
        """That of the backward() which is running."""
        pending = self._pending.get(_current_backward())
        if pending is None:
            pending = self._pending[_current_backward()] = _Pending(self.engine)
            torch.autograd.Variable._execution_engine.queue_callback(pending.end)
        return pending


def _reach_anchor(all_pending: weakref.WeakValueDictionary[int, _Pending], _: Tensor | None) -> None:
    pending = all_pending.get(_current_backward())
    if pending is not None and pending.gradients and not pending.until_end:
        pending.update()


def _forget_gradient(anchor: Tensor) -> None:
    """Compiled code gives the anchor an empty gradient, which clip_grad_norm_ may refuse."""
    anchor.grad = None


class Lookup(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, anchor: Tensor, weights: Tensor | None, trainer: Trainer, batch: Batch) -> Tensor:
        ctx.save_for_backward(*batch)
        ctx.trainer = trainer
        # A reentrant checkpoint runs forward inside a backward, and then a backward of its own.
        ctx.outer = None if _current_backward() == _OUTSIDE_BACKWARD else weakref.ref(trainer.pending())
        return trainer.engine.forward(batch)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor | None, None, None]:
        trainer, batch, gradient = ctx.trainer, ctx.saved_tensors, gradient.contiguous()
        if torch.is_grad_enabled() and ctx.needs_input_grad[1]:
            raise RuntimeError(
                "the gradient of per_sample_weights cannot be differentiated again (create_graph=True)"
            )
        by_weights = trainer.engine.weights_gradient(batch, gradient) if ctx.needs_input_grad[1] else None
        if ctx.needs_input_grad[0]:
            pending = ctx.outer and ctx.outer()
            if pending:
                pending.until_end = True
            (pending or trainer.pending()).add(batch, gradient)
        return None, by_weights, None, None
