"""Attention in kernels that never store more than a block of the scores."""

from torchlin_schedule.kernels.attention.job import Attention
from torchlin_schedule.kernels.attention.operands import MOST_FEATURES, Guard, Operands

__all__ = ["MOST_FEATURES", "Attention", "Guard", "Operands"]
