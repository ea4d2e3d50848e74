"""Compiles a net, and checks a history of calls. ``make(dtype)`` builds the net anew."""

import torch

import torchlin
from random_blocks.inputs import DENSE_LAYOUTS, STRIDED_LAYOUTS, data, shapes_of
from random_blocks.judging import compare, require, results, same
from random_blocks.rounding import rounding_as
from random_blocks.sequences import CACHE_LENGTH
from random_graphs.routes import on_two_threads


def _compiled(d, net, axes, shape):
    """The reference, and the compiled net by its number of threads."""
    if d.is_dynamo:
        return net, dict.fromkeys(
            (1, 2),
            torch.compile(
                net, backend="torchlin", dynamic=bool(axes), options={"precision": d.precision}
            ),
        )
    program = net.exported(axes, *data(d, shape))
    source = torch.onnx.export(program, verbose=False).model_proto if d.route == "onnx" else program
    alone = torchlin.compile(source, threads=1, target=d.target, precision=d.precision)
    return program.module(), {1: alone, 2: on_two_threads(alone)}


def _with_rounding(d, net, *inputs):
    """The results of a float64 net whose products round, unless ours may not."""
    if d.precision == "highest":
        return None
    with rounding_as(d.precision):
        return results(net, net, *inputs)


def check_calls(d, make):
    """Makes runs of calls with one shape, in all layouts, on one thread and on two."""
    net = make()
    exact = make(torch.float64)
    axes, shapes = shapes_of(d)
    reference, models = _compiled(d, net, axes, shapes[0])
    layouts = DENSE_LAYOUTS if d.is_dynamo else DENSE_LAYOUTS + STRIDED_LAYOUTS
    cases, firsts, held = {}, {}, []
    for shape in shapes + d.random.sample(shapes, len(shapes)):
        for turn in range(2 if d.is_dynamo else d.one(3, 12)):
            key = (*shape, turn % 2)
            if key not in cases:
                x, places = data(d, shape, poisons=turn % 2 and d.maybe(0.6))
                try:
                    eager = results(net, reference, x, places)
                except (AssertionError, RuntimeError):  # Export has ruled this size out.
                    break
                wide = x.double(), places
                wanted = results(exact, exact, *wide), _with_rounding(d, exact, *wide)
                cases[key] = x, places, eager, *wanted
            x, places, *wanted = cases[key]
            threads = d.one(1, 1, 1, 2)
            given = d.one(*layouts)(x)
            torch.set_num_threads(threads if d.is_dynamo else 1)
            found = results(net, models[threads], given, places)
            torch.set_num_threads(1)
            held.append((found, [y.clone() for y in found]))
            if d.is_dynamo or key not in firsts:
                compare(found, *wanted)
                firsts[key] = held[-1][1]
            require(same(found, firsts[key]), "one input gave two results")
            require(same([given], [x]), "the input has changed")
    require(held, "nothing has run")
    require(all(same(*pair) for pair in held), "an earlier result has changed")


def check_sessions(d, make):
    """Gives two sessions prompts and single tokens in turns, and sometimes resets one."""
    net = make()
    program = net.exported([1], *data(d, (1, 9, d.width)))
    count = len(program.graph_signature.user_outputs) - len(net.past)
    state = {f"past_{n}": f"output_{count + n}" for n in range(len(net.past))} or None
    model = torchlin.compile(
        program, state=state, threads=d.one(1, 2), target=d.target, precision=d.precision
    )
    sessions = [model.session(), model.session()]
    references, ends = {}, {}
    for _ in range(14):
        session = d.one(*sessions)
        length = d.one(1, 1, 1, 2, 7, 16, 70, 270)
        if ends.get(session, CACHE_LENGTH) + length > CACHE_LENGTH or d.maybe(0.05):
            session.reset()
            references[session] = make(), make(torch.float64), make(torch.float64)
            ends[session] = 0
        x, places = data(d, (1, length, d.width), ends[session])
        found = results(net, session, x, places)
        low, exact, noisy = references[session]
        every = [
            results(low, low, x, places, *low.past),
            results(exact, exact, x.double(), places, *exact.past),
            _with_rounding(d, noisy, x.double(), places, *noisy.past),
        ]
        for reference, each in zip(references[session], every, strict=True):
            reference.past = each[count:] if each else reference.past
        compare(found, *(each[:count] for each in every if each))
        ends[session] += length
