"""Scalar code as data: the body of any Linalg op, or arithmetic between kernels.

Unlike an ``Expr``, it may hold loops and branches, and gives several results. Values are numbered,
and types and attributes are text, so that equal code compares equal.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from torchlin_ir.size import Size
from torchlin_schedule.graph.expression import Load, Variable


class Defined(NamedTuple):
    number: int
    type: str


class Instruction(NamedTuple):
    name: str
    operands: tuple[int, ...]
    results: tuple[Defined, ...]
    attributes: tuple[tuple[str, str], ...] = ()
    #: None for a region without a block.
    regions: tuple[Block | None, ...] = ()


class Block(NamedTuple):
    arguments: tuple[Defined, ...]
    #: The last one yields the results.
    instructions: tuple[Instruction, ...]


@dataclass(frozen=True)
class Code:
    block: Block
    #: What the values from outside stand for, by their numbers.
    captured: dict[int, Load | Size | Variable]
