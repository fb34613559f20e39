"""Turns all the lookups that one backward() reaches into one update.

Every lookup takes the module's anchor, a dummy parameter, as an input. Its backward only hands its
gradient in. Autograd reaches the anchor once all of them have run, and a hook there makes the update.
"""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from kiln.arrays.torch import current_stream
from kiln.torch._engine import Batch, Engine, Plan

_current_backward = torch._C._current_graph_task_id
_at_end_of_backward = torch.autograd.Variable._execution_engine.queue_callback
_OUTSIDE_BACKWARD = -1


class _Pending:
    """What one backward() has handed in. That backward owns it, so one that fails leaves nothing behind."""

    def __init__(self, engine: Engine, forget: Callable[[], object]) -> None:
        self.engine, self.forget = engine, forget
        self.gradients: list[tuple[Batch, Tensor]] = []
        self.streams: set[int] = set()  # on which they are ready
        self.plan: Plan | None = None
        self.updated = False
        self.until_end = False  # Backwards nested in it take part, and the anchor does not wait for those.

    def add(self, batch: Batch, gradient: Tensor, plan: Plan | None = None) -> None:
        if self.updated:
            raise RuntimeError(
                "this backward() has already updated the tables, and now reaches a lookup in a "
                "reentrant checkpoint; pass use_reentrant=False"
            )
        self.gradients.append((batch, gradient))
        self.plan = plan
        self.streams.add(_stream_of(gradient))

    def update(self) -> None:
        gradients, self.gradients, self.updated = self.gradients, [], True
        plan, self.plan = self.plan, None
        if len(self.streams) > 1 or _stream_of(gradients[0][1]) not in self.streams:
            _join_streams(self.streams, gradients)
            plan = None  # Its memory belongs to another stream.
        self.engine.train(gradients, plan)

    def end(self) -> None:
        self.forget()
        if self.until_end and self.gradients:
            self.update()


def _stream_of(tensor: Tensor) -> int:
    return current_stream(tensor.get_device()) if tensor.is_cuda else 0


def _join_streams(streams: set[int], gradients: list[tuple[Batch, Tensor]]) -> None:
    device = gradients[0][1].device
    current = torch.cuda.current_stream(device)
    for stream in streams:
        current.wait_stream(
            torch.cuda.ExternalStream(stream, device) if stream else torch.cuda.default_stream(device)
        )
    for batch, gradient in gradients:
        for tensor in (*batch[:3], gradient):
            if tensor is not None:
                tensor.record_stream(current)


class Trainer:
    """Connects an engine to autograd."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.anchor: Tensor | None = None
        self._hooks: list[Any] = []
        self._pending: dict[int, weakref.ref[_Pending]] = {}  # by backward

    def watch(self, anchor: Tensor) -> None:
        for hook in self._hooks:
            hook.remove()
        # A hook can be added only while the tensor requires a gradient, and stays when that changes.
        frozen = not anchor.requires_grad
        hook = functools.partial(_reach_anchor, self._pending)
        self.anchor, self._hooks = anchor, [anchor.requires_grad_(True).register_hook(hook)]
        if frozen:
            anchor.requires_grad_(False)

    def drop_anchor_gradients(self) -> None:
        """Compiled code gives the anchor a gradient of zero, which no optimizer should see."""
        if len(self._hooks) == 1 and self.anchor is not None and self.anchor.is_leaf:
            self._hooks.append(
                self.anchor.register_post_accumulate_grad_hook(lambda anchor: setattr(anchor, "grad", None))
            )

    def pending(self) -> _Pending:
        """That of the backward() which is running."""
        backward = _current_backward()
        pending = _find(self._pending, backward)
        if pending is None:
            pending = _Pending(self.engine, functools.partial(self._pending.pop, backward))
            self._pending[backward] = weakref.ref(pending)
            _at_end_of_backward(pending.end)
        return pending


def _find(all_pending: dict[int, weakref.ref[_Pending]], backward: int) -> _Pending | None:
    return all_pending[backward]() if backward in all_pending else None


def _reach_anchor(all_pending: dict[int, weakref.ref[_Pending]], _: Tensor | None) -> None:
    pending = _find(all_pending, _current_backward())
    if pending is not None and pending.gradients and not pending.until_end:
        pending.update()


class Lookup(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, anchor: Tensor, weights: Tensor | None, trainer: Trainer, batch: Batch) -> Tensor:
        ctx.save_for_backward(*batch)
        ctx.trainer = trainer
        # A reentrant checkpoint runs forward inside a backward, and then a backward of its own.
        ctx.outer = None if _current_backward() == _OUTSIDE_BACKWARD else weakref.ref(trainer.pending())
        if not ctx.needs_input_grad[0]:
            return trainer.engine.forward(batch)
        output, ctx.plan = trainer.engine.forward_to_train(batch)
        return output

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
            plan, ctx.plan = ctx.plan, None
            (pending or trainer.pending()).add(batch, gradient, plan)
        return None, by_weights, None, None
