"""Logit adjustment, for classes of very different sizes."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from hcl_mm.functional.balance import log_prior


class LogitAdjustedLoss(nn.Module):
    """A softmax loss on the logits plus the log of each class's share of the training data (Menon et al. 2021).

    The model then need not learn those shares, and its own logits treat all classes as equally likely. That raises
    class-averaged accuracy; on data that is as skewed as the training data, it can lower plain accuracy.

    Args:
        counts: The number of training samples of each output.
        base_loss: Any loss of a softmax head, also ``HCLoss``; cross entropy by default.
        tau: How much of the skew is corrected: 0 is none, and 1 is all of it.

    Example:
        >>> round(LogitAdjustedLoss([30, 10])(torch.zeros(1, 2), torch.tensor([1])).item(), 3)  # log 4
        1.386
    """

    def __init__(self, counts: Any, base_loss: Callable | None = None, tau: float = 1.0) -> None:
        super().__init__()
        self.base_loss = nn.CrossEntropyLoss() if base_loss is None else base_loss
        self.shift = tau * log_prior(torch.as_tensor(counts, dtype=torch.float32))

    def forward(self, logits: Tensor, *arguments: Any, **keywords: Any) -> Tensor:
        """The base loss of the shifted logits.

        Args:
            logits: ``(N, classes)``.
            *arguments: Passed to the base loss, starting with the targets.
            **keywords: Passed to the base loss.
        """
        if self.shift.device != logits.device:
            self.shift = self.shift.to(logits.device)
        return self.base_loss(logits + self.shift, *arguments, **keywords)
