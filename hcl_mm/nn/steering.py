"""HCL beside a loss that is called as it always was."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from hcl_mm.functional.elementwise import at_least_float32, refuse_second_derivative
from hcl_mm.functional.matching import matched
from hcl_mm.nn.hcl import HCLoss

# A dense head has millions of logits. These many at a time fit the CPU's cache, or keep a GPU busy in little memory.
_VALUES_ON_CPU = 1 << 17
_VALUES_ELSEWHERE = 1 << 24


class Steering(HCLoss):
    """An :class:`HCLoss` that turns the gradient of another loss, and leaves that loss's value alone.

    Each sample keeps the size of gradient that the other loss gave it. So whatever that loss does to weigh, mine,
    ignore or average its samples holds for HCL too, and none of it has to be known here. That loss must be
    one that is minimised, since HCL takes the size of its gradient and not the sign.

    It takes the arguments of :class:`HCLoss`.

    Example:
        >>> from hcl_mm import Hierarchy
        >>> hcl = Steering(Hierarchy.from_paths(['animal/dog', 'animal/cat', 'vehicle/car']), activation='softmax')
        >>> logits, labels = torch.zeros(1, 3, 4, 4, requires_grad=True), torch.ones(1, 4, 4, dtype=torch.long)
        >>> torch.nn.functional.cross_entropy(hcl.steer(logits, labels), labels).backward()
        >>> hcl.step(0.01)
    """

    def steer(self, logits: Tensor, target: Tensor, counted: Tensor | None = None) -> Tensor:
        """The same logits, for the other loss. All the work is done on the way back.

        Args:
            logits: ``(N, classes, ...)``.
            target: Like the logits, or ``(N, ...)`` indices. An index outside the classes is none of them under a
                sigmoid, and an ignored sample under a softmax.
            counted: ``(N, ...)`` booleans: the samples that the other loss does not ignore, from which to select.
        """
        self.space_for(logits if logits.dim() == 2 else logits.new_empty(0, logits.shape[1]))
        if self.blend == 1 or not logits.requires_grad or not logits.numel():
            return logits
        if counted is None:
            counted = torch.ones_like(logits[:, 0], dtype=torch.bool)
        if target.dim() < logits.dim() and self.activation == 'softmax':
            inside = target.clamp(0, logits.shape[1] - 1)
            counted = counted & (inside == target)
            target = inside.long()
        return _Steer.apply(logits, target, counted, self)

    def _turn(self, head_gradient: Tensor, logits: Tensor, target: Tensor, counted: Tensor) -> Tensor:
        """The blend of ``head_gradient`` and HCL's gradient, with the samples' losses added to the statistics."""
        turned = head_gradient.new_empty(head_gradient.shape)
        is_softmax = self.activation == 'softmax'
        nodes, blend = self._selection_like(at_least_float32(logits[:0]))
        values_a_block = _VALUES_ON_CPU if head_gradient.is_cpu else _VALUES_ELSEWHERE
        size = max(1, values_a_block // head_gradient.shape[1])
        for parts in zip(
            *(_blocks(tensor, head_gradient.dim(), size) for tensor in (turned, head_gradient, logits, target, counted))
        ):
            out, block_gradient, block_logits, block_target, weight = parts
            block_logits = at_least_float32(block_logits)
            if block_target.dim() == 1 and not is_softmax:
                block_target = block_target[:, None] == torch.arange(block_logits.shape[1], device=block_target.device)
            if block_target.dim() == 2:
                block_target = block_target.to(block_logits.dtype)
            direction, loss_sums = self._route.direction(
                block_logits, block_target, nodes, weight.to(block_logits.dtype)
            )
            out.copy_(matched(block_gradient.to(block_logits.dtype), direction, blend, is_softmax))
            if self.statistics is not None:
                self.statistics[:-2].add_(loss_sums)
        if self.statistics is not None:
            self.statistics[-2].add_(counted.sum())
        return turned


def _blocks(values: Tensor, logit_dims: int, size: int) -> Iterator[Tensor]:
    """Views of ``size`` samples at most: ``(n, classes)`` of a tensor like the logits, and ``(n,)`` of any other."""
    if logit_dims == 2:
        yield from values.split(size)
        return
    for item in values:
        if values.dim() == logit_dims:
            yield from item.flatten(1).t().split(size)
        else:
            yield from item.flatten().split(size)


class _Steer(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, target: Tensor, counted: Tensor, loss: Steering) -> Tensor:
        ctx.save_for_backward(logits, target, counted)
        ctx.loss = loss
        return logits.view_as(logits)

    @staticmethod
    def backward(ctx: Any, head_gradient: Tensor) -> tuple[Tensor, None, None, None]:
        refuse_second_derivative()
        return ctx.loss._turn(head_gradient, *(saved.detach() for saved in ctx.saved_tensors)), None, None, None
