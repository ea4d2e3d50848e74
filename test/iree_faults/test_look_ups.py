"""Tensors that a kernel reads by ``tensor.extract``."""

import numpy as np

from support.plain import check_graph, counting, with_and_without


@with_and_without
def test_a_gather_from_a_slice_with_gaps(guarded):
    text = """g (float[32,3,40] x, int64[16] i) => (y, z) <int64 one = {1},
        int64[1] from = {1}, int64[1] to = {40}, int64[1] two = {2}> {
      odd = Slice(x, from, to, two, two)  y = Gather(odd, i)
      plane = Gather<axis = 1>(x, one)  line = Gather<axis = 1>(plane, one)  z = Gather(line, i)
    }"""
    check_graph(text, [counting(32, 3, 40), np.arange(16) * 7 % 32], "look-ups", guarded)


@with_and_without
def test_a_loop_over_a_widened_tensor(guarded):
    text = """g (uint8[5000,3] x) => (y) <int64 one = {1}> {
      wide = Cast<to = 7>(x)  y = CumSum(wide, one)
    }"""
    check_graph(text, [counting(5000, 3, dtype=np.uint8)], "look-ups", guarded)
