"""Bitonic networks on entries in registers. Places count along each vector, then the next."""

from __future__ import annotations

from collections.abc import Sequence

from torchlin_schedule.kernels.sorting.entries import Entries, ordered


def _exchange(block: Sequence[Entries], flip: int) -> list[Entries]:
    """Orders each pair of places whose numbers differ in the bits of ``flip``."""
    width = block[0][0].width
    across, along = divmod(flip, width)

    def partners(entries: Entries) -> Entries:
        return tuple(x.shuffle(n ^ along for n in range(width)) if along else x for x in entries)

    result = list(block)
    for n, entries in enumerate(block):
        if not across:
            lanes = [lane + width * (lane ^ along < lane) for lane in range(width)]
            pairs = zip(*ordered(entries, partners(entries)), strict=True)
            result[n] = tuple(low.shuffle(lanes, high) for low, high in pairs)
        elif n < n ^ across:
            result[n], high = ordered(entries, partners(block[n ^ across]))
            result[n ^ across] = partners(high)
    return result


def merged(block: Sequence[Entries], size: int) -> list[Entries]:
    """Sorts each run of ``size`` places, whose two halves are sorted."""
    result = _exchange(block, size - 1)
    for bit in reversed(range(size.bit_length() - 2)):
        result = _exchange(result, 1 << bit)
    return result


def sorted_block(block: Sequence[Entries]) -> list[Entries]:
    """Sorts a power of two of vectors."""
    result = list(block)
    for bits in range(1, (len(block) * block[0][0].width).bit_length()):
        result = merged(result, 1 << bits)
    return result
