"""Work that is split in pieces, and finished by whichever piece is done last."""

from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import when
from sparsewave.compiler.ir.builder.values import Value, constant


def arrives_last(tickets: Array, slot: Value, arrivals: Value) -> Value:
    """Whether this thread is the last of `arrivals` to take a ticket from `slot`.

    The last one sees all that the others stored beforehand, and leaves the slot at zero for the
    next launch. Nobody waits, so the order in which blocks run does not matter.
    """
    ticket = tickets.atomic_add(slot, constant(1, tickets.element))
    is_last = (ticket + 1) == arrivals.to(tickets.element)
    with when(is_last):
        tickets.reset_counter(slot)
    return is_last
