"""LU of a tall matrix, for `cholsolve.scipy`."""

from typing import Any

from cholsolve.algorithms.chunks import chunks
from cholsolve.algorithms.lu import factor_columns
from cholsolve.dispatch import Array, Call, Signature
from cholsolve.dispatch.operation import operation
from cholsolve.runtime import Plan, View
from cholsolve.tuning.table import Table

COLUMN_MULTIPLE = 32


@operation(Signature("a(m,n) -> lu(m,n), piv(m):pivots"))
def tall_lu(a: Array) -> Any:
    """n is a multiple of COLUMN_MULTIPLE, and less than m. Only n pivots are written."""
    return Call(a).plan(_plan)


def _plan(plan: Plan, table: Table, a: View, lu: View, piv: View) -> None:
    for source, target, swaps in chunks(plan, lu.dtype, [a], [lu, piv]):
        factor_columns(plan, table, target, swaps, source)
