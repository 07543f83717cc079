"""L-BFGS with a preconditioner. PyTorch's takes none, and spends five passes over the data on its first step."""

from collections import deque
from collections.abc import Callable

import torch
from torch import Tensor

_HISTORY = 6
_FIRST_STEP = 0.1  # of the guess; a step that is too long costs many passes, and a short one only one
_SUFFICIENT_DECREASE = 1e-4  # Armijo's constant
_TOLERANCE = 1e-5  # of the loss


def minimise(
    loss_and_gradient: Callable[[Tensor], tuple[float, Tensor]],
    start: Tensor,
    precondition: Callable[[Tensor], Tensor],
    most_passes: int,
) -> Tensor:
    """The parameters of the lowest loss that was found.

    Args:
        loss_and_gradient: Of some parameters. Each call is a pass.
        start: The first parameters.
        precondition: Multiplies a gradient by a guess at the inverse of the loss's curvature.
        most_passes: It stops sooner where a step would gain next to nothing.
    """
    parameters = start
    loss, gradient = loss_and_gradient(parameters)
    history: deque[tuple[Tensor, Tensor]] = deque(maxlen=_HISTORY)
    step = -_FIRST_STEP * precondition(gradient)
    for _ in range(most_passes - 1):
        slope = float(_dot(step, gradient))
        if -slope <= _TOLERANCE * loss:
            break
        new_loss, new_gradient = loss_and_gradient(parameters + step)
        if not new_loss <= loss + _SUFFICIENT_DECREASE * slope:
            step = step * max(0.1, -slope / (2 * (new_loss - loss - slope)))  # to the low point of a parabola
            continue
        change = new_gradient - gradient
        if _dot(step, change) > 0:  # with coarse labels the loss is not convex
            history.append((step, change))
        parameters = parameters + step
        loss = new_loss
        gradient = new_gradient
        step = -_newton_step(gradient, history, precondition)
    return parameters


def _newton_step(
    gradient: Tensor, history: deque[tuple[Tensor, Tensor]], precondition: Callable[[Tensor], Tensor]
) -> Tensor:
    """The two-loop recursion, over the last steps and the changes of the gradient that they made."""
    shares = []
    for step, change in reversed(history):
        shares.append(_dot(step, gradient) / _dot(step, change))
        gradient = gradient - shares[-1] * change
    result = precondition(gradient)
    if history:
        step, change = history[-1]
        result = result * (_dot(step, change) / _dot(change, precondition(change)))
    for (step, change), share in zip(history, reversed(shares)):
        result = result + (share - _dot(change, result) / _dot(step, change)) * step
    return result


def _dot(first: Tensor, second: Tensor) -> Tensor:
    return torch.dot(first.flatten(), second.flatten())
