"""Plans the composite for the gradient of a depthwise convolution's filters."""

from __future__ import annotations

import math
from collections.abc import Sequence

from torchlin_ir.size import minimum, product
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import new_tensor
from torchlin_schedule.graph.layout import View, estimate
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.graph.window import Slide, Windows
from torchlin_schedule.kernels.depthwise_gradient import FilterGradient
from torchlin_schedule.kernels.tasks import task_count
from torchlin_schedule.planning.call import Call, CompositePlanner
from torchlin_schedule.planning.fusion import reduced_along
from torchlin_schedule.planning.storage import with_unit_stride
from torchlin_schedule.planning.values import Lazy


def plan_filter_gradient(call: Call) -> Sequence[Lazy] | None:
    plan = call.plan
    x, slopes = call.tensor(0), call.tensor(1)
    kernel, *steps = (call.settings[name] for name in ("kernel", "strides", "dilations", "before"))
    channels = x.shape[1]
    if call.element(0) != "f32" or 0 in (*x.shape, *slopes.shape):
        return None
    if estimate(channels) < tuning.FEW_CHANNELS or kernel[-1] > tuning.MOST_GRADIENT_TAPS:
        return plan.decline("depthwise_gradient", "few channels, or a long window")
    source, given = (with_unit_stride(plan, each.strided(plan), 1) for each in (x, slopes))
    spatial = range(2, len(x.shape))
    slides = [Slide(0, 0, None, 1, 1, 1, 0)]
    slides += [Slide(n, n, n, *rest) for n, *rest in zip(spatial, kernel, *steps, strict=True)]
    taps = math.prod(kernel)
    tasks = minimum(task_count(product(slopes.shape)), tuning.GRADIENT_TASKS)
    sums = new_tensor("f32", View.dense([tasks, taps, channels]))
    by_lines = given.through(given.view.permuted([0, *spatial, 1]))
    gradient = FilterGradient(Windows(source, 1, slides), by_lines, sums)
    choices = [f"window {'x'.join(map(str, kernel))}"]
    flops = 2 * taps * product(slopes.shape)
    plan.add(Step("depthwise_gradient", gradient, [sums], tasks, choices, (), flops))
    terms = Lazy((tasks, channels, taps), sums.through(sums.view.permuted([0, 2, 1])))
    return [reduced_along(plan, terms, "arith.addf", [0], [channels, 1, *kernel])]


COMPOSITES: dict[str, CompositePlanner] = {"depthwise_filter_gradient": plan_filter_gradient}
