"""The header's ports and tensors: listing, checking, making, resizing and releasing them."""

from __future__ import annotations

from collections.abc import Sequence

from torchlin.interface.signature import Port, tensor_text
from torchlin.library.contents import Contents
from torchlin.library.unit import Report, Text, Unit, exported, on_stack, routine
from torchlin.runtime.ports import carrier_of
from torchlin_conversion.report import printable
from torchlin_ir.scalar import Scalar, maximum, minimum, where
from torchlin_ir.size import MAX_SIZE
from torchlin_schedule.emitting.heap import saturating_product
from torchlin_schedule.emitting.words import Routine, Word, Words, address_of, call, function, give
from torchlin_schedule.tiles import llvm

#: The words of a ``torchlin_tensor``. One that the library has made is one block, with its sizes
#: first. All words are 0 in one that has no value.
DTYPE, RANK, SIZES, DATA, TENSOR_WORDS = range(5)
#: A ``torchlin_port`` starts as a tensor does.
SIZE_NAMES, ELEMENT_BYTES, NAME, PORT_WORDS = range(DATA, DATA + 4)
DYNAMIC = -1

_BYTES, _SAY_TYPE, CHECK, MAKE, COPY, RESIZE, RELEASE = (
    f"host_{name}" for name in ("bytes", "say_type", "check", "make", "copy", "resize", "release")
)
NO_AXIS = -1


def tensor_at(tensors: Words, number: Word) -> Words:
    return tensors.at(number * TENSOR_WORDS)


def sizes_of(tensor: Words) -> Words:
    return Words(tensor[SIZES])


def copy_record(unit: Unit, target: Words, source: Words) -> None:
    unit.libc("memcpy", target.address, source.address, 8 * TENSOR_WORDS)


def clear(unit: Unit, tensors: Words, count: int = 1) -> None:
    unit.libc("memset", tensors.address, 0, 8 * TENSOR_WORDS * count)


def _port_words(unit: Unit, port: Port) -> list[int | str]:
    shape = port.shape or ()
    sizes = unit.table([DYNAMIC if isinstance(size, str) else size for size in shape])
    names = unit.table([unit.text(size if isinstance(size, str) else "") for size in shape])
    element_bytes = carrier_of(port.dtype).itemsize
    return [unit.text(port.dtype), len(shape), sizes, names, element_bytes, unit.text(port.name)]


def stored_port(unit: Unit, port: Port) -> str:
    """Stores a ``torchlin_port``, and gives its symbol."""
    return unit.table(_port_words(unit, port))


def port_at(unit: Unit, port: Port) -> Scalar:
    return address_of(stored_port(unit, port))


def bytes_of(port: Scalar, sizes: Scalar) -> Scalar:
    return Scalar(llvm.call(_BYTES, llvm.word(), port.value, sizes.value), port.dtype)


def _product(k: Routine, start: Word, sizes: Words, first: Word, stop: Word) -> Scalar:
    total = k.var(Scalar.of(start))
    for axis in k.count(first, stop):
        total.value = saturating_product(total.value, sizes[axis])
    return total.value


def wanted_text(unit: Unit, port: Port, kind: str = "input") -> str:
    """Stores the start of the error for a tensor that does not fit ``port``."""
    wanted = tensor_text(port.dtype, port.shape or ())
    return unit.text(printable(f"{kind} {port.name!r} must be {wanted}, but "))


def check_input(unit: Unit, report: Report, port: Port, tensor: Words) -> None:
    wanted = address_of(wanted_text(unit, port))
    call(CHECK, port_at(unit, port), wanted, tensor.address, report.address)


def _define_say_type(unit: Unit) -> None:
    with routine(unit, _SAY_TYPE, 1) as (k, report):
        tensor = Words(k.arguments[0])
        report.say(Text(tensor[DTYPE]), "[")
        for axis in k.count(0, tensor[RANK]):
            with k.when(axis > 0):
                report.say(",")
            report.say(sizes_of(tensor)[axis])
        report.say("]")


def _define_check(unit: Unit) -> None:
    """Holds a caller's tensor to its port. It reads no more sizes than the port has."""
    with routine(unit, CHECK, 3) as (k, report):
        port, wanted, tensor = Words(k.arguments[0]), Text(k.arguments[1]), Words(k.arguments[2])
        report.require(tensor[DTYPE] != 0, wanted, "its dtype is NULL")
        report.require(tensor[RANK] == port[RANK], wanted, "its rank is ", tensor[RANK])
        report.require((tensor[SIZES] != 0) | (port[RANK] == 0), wanted, "its sizes are NULL")
        with report.going():
            fits = k.var(unit.succeeds("strcmp", port[DTYPE], tensor[DTYPE]))
            elements = k.var(Scalar.of(1))  # In the limit on them, a size of 0 counts as 1.
            for axis in k.count(0, port[RANK]):
                size, fixed = sizes_of(tensor)[axis], sizes_of(port)[axis]
                fits.value &= where(fixed == DYNAMIC, size >= 0, size == fixed)
                elements.value = saturating_product(elements.value, maximum(size, 1))
            size = bytes_of(port.address, tensor[SIZES])
            with k.when(~fits.value | (maximum(size, elements.value) >= MAX_SIZE)):
                report.say(wanted, "is ")
                call(_SAY_TYPE, tensor.address, report.address)
            report.require((tensor[DATA] != 0) | (size == 0), wanted, "its data is NULL")
            is_aligned = tensor[DATA] & (minimum(port[ELEMENT_BYTES], 8) - 1) == 0
            report.require(is_aligned, wanted, "its data is not aligned to an element")


def _define_make(unit: Unit) -> None:
    """Gives a tensor that has no value memory for these sizes."""
    with routine(unit, MAKE, 3) as (k, report):
        port, sizes, tensor = map(Words, k.arguments)
        head = (8 * port[RANK] + 63) & -64
        size = head + bytes_of(port.address, sizes.address)
        report.allocate(
            tensor.at(SIZES), size + (size == 0).to(size.dtype), "'", Text(port[NAME]), "'"
        )
        with report.going():
            unit.libc("memcpy", tensor[SIZES], sizes.address, 8 * port[RANK])
            tensor[DTYPE] = port[DTYPE]
            tensor[RANK] = port[RANK]
            tensor[DATA] = tensor[SIZES] + head


def _define_copy(unit: Unit, most_axes: int) -> None:
    """Copies a tensor, with another size along one axis or none. It keeps what both sizes have."""
    with routine(unit, COPY, 5) as (k, report):
        port, old, new = map(Words, k.arguments[:3])
        axis, size = k.arguments[3:]
        sizes = on_stack(most_axes)
        unit.libc("memcpy", sizes.address, old[SIZES], 8 * port[RANK])
        before, after = k.vars([Scalar.of(1)] * 2)
        with k.when(axis != NO_AXIS):
            before.value = sizes[axis]
            after.value = sizes[axis] = size
        call(MAKE, port.address, sizes.address, new.address, report.address)
        with report.going(bytes_of(port.address, sizes.address) > 0):
            slab = _product(k, port[ELEMENT_BYTES], sizes, axis + 1, port[RANK])
            for row in k.count(0, _product(k, 1, sizes, 0, axis)):
                target = new[DATA] + row * after.value * slab
                source = old[DATA] + row * before.value * slab
                unit.libc("memcpy", target, source, minimum(before.value, after.value) * slab)


def _define_resize(unit: Unit) -> None:
    """Puts such a copy in the place of a tensor of the library's, which stays if that fails."""
    with routine(unit, RESIZE, 5) as (k, report):
        port, source, target, axis, size = k.arguments
        new = on_stack(TENSOR_WORDS)
        call(COPY, port, source, new.address, axis, size, report.address)
        with report.going():
            call(RELEASE, target, 1)
            copy_record(unit, Words(target), new)


def _define_release(unit: Unit) -> None:
    with function(RELEASE, 2) as k:
        for n in k.count(0, k.arguments[1]):
            tensor = tensor_at(Words(k.arguments[0]), n)
            unit.libc("free", tensor[SIZES])
            clear(unit, tensor)
    with function(exported("release"), 2) as k, k.when(k.arguments[0] != 0):
        call(RELEASE, *k.arguments)


def _define_listing(unit: Unit, name: str, ports: Sequence[Port]) -> None:
    table = unit.table([word for port in ports for word in _port_words(unit, port)])
    with function(exported(name), 1, "i64") as k:
        with k.when(k.arguments[0] != 0):
            Words(k.arguments[0])[0] = address_of(table)
        give(len(ports))


def define_tensors(unit: Unit, contents: Contents) -> None:
    inputs, outputs = contents.signature.inputs, contents.signature.outputs
    with function(_BYTES, 2, "i64") as k:
        port, sizes = map(Words, k.arguments)
        give(_product(k, port[ELEMENT_BYTES], sizes, 0, port[RANK]))
    _define_say_type(unit)
    _define_check(unit)
    _define_make(unit)
    _define_resize(unit)
    _define_copy(unit, max((len(port.shape or ()) for port in inputs), default=0))
    _define_release(unit)
    _define_listing(unit, "inputs", [inputs[n] for n in contents.inputs])
    _define_listing(unit, "outputs", [outputs[n] for n in contents.outputs])
    _define_listing(unit, "states", [inputs[state.input] for state in contents.states])
