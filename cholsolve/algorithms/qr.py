"""Householder QR. `tau` is a column."""

from cholsolve.algorithms.chunks import chunks, scratch_for
from cholsolve.algorithms.panels import halve, panel_config
from cholsolve.algorithms.reflectors import Reflectors
from cholsolve.launches.qr import qr_elements, qr_small, qr_tall
from cholsolve.launches.util import copy, identity
from cholsolve.runtime.plan import Plan
from cholsolve.runtime.view import DType, View
from cholsolve.tuning.config import Config, Tall
from cholsolve.tuning.table import Table


def _one_launch(table: Table, dtype: DType, rows: int, cols: int) -> Config | None:
    """The kernel that takes matrices of this shape whole, if there is one."""
    config = table.choose("qr", dtype, longest=max(rows, cols), elements=qr_elements(rows, cols))
    return None if isinstance(config, Tall) else config


def geqrf(plan: Plan, table: Table, h: View, tau: View, a: View) -> None:
    table = table.for_batch(a.count)
    whole = _one_launch(table, h.dtype, a.rows, a.cols)
    for source, target, scalars in chunks(plan, h.dtype, [a], [h, tau]) if tau.rows else ():
        with plan.phase("factor"):
            if whole:
                qr_small(plan.main, whole, source, scalars, target)
            else:
                copy(plan.main, target, source)
                _recursive(plan, table, Reflectors(plan, table, target), target, scalars)


def _recursive(plan: Plan, table: Table, reflectors: Reflectors, h: View, tau: View) -> None:
    """In place: halve the columns, or take one block of reflectors if that is fewer."""
    while tau.rows:
        config, width = panel_config(table, "qr", h.dtype, h.rows, qr_elements)
        done = min(reflectors.width, tau.rows, halve(tau.rows, width))
        left, scalars = h[:, :done], tau[:done, :]
        if done > width:
            _recursive(plan, table, reflectors, left, scalars)
        else:
            with plan.phase("panel"):
                if isinstance(config, Tall):
                    qr_tall(plan.main, config, left, scalars)
                else:
                    qr_small(plan.main, config, left, scalars, left)
        if done < h.cols:
            reflectors.apply_block(h[:, done:], left, scalars, adjoint=True)
        h, tau = h[done:, done:], tau[done:, :]


def orgqr(plan: Plan, table: Table, q: View, h: View, tau: View) -> None:
    """The leading columns of Q, at least as many as there are reflectors."""
    table, k = table.for_batch(q.count), tau.rows
    whole = _one_launch(table, q.dtype, q.rows, q.cols) if k else None
    for source, scalars, target in chunks(plan, q.dtype, [h[:, :k], tau], [q]):
        with plan.phase("form Q"):
            if whole:
                qr_small(plan.main, whole, source, scalars, None, target, factor=False)
            else:
                identity(plan.main, target)
                Reflectors(plan, table, source).apply_all(target, source, scalars, identity=True)


def qr(plan: Plan, table: Table, q: View | None, r: View, a: View) -> None:
    """A = Q R, where R has min(m, n) rows or m."""
    table, k = table.for_batch(a.count), min(a.rows, a.cols)
    whole = _one_launch(table, r.dtype, a.rows, max(a.cols, q.cols if q else 0)) if k else None
    for source, unitary, upper in chunks(plan, r.dtype, [a], [q, r]):
        if whole:
            with plan.phase("factor"):
                qr_small(plan.main, whole, source, None, upper, unitary)
            continue
        # Where R has the shape of A, the reflectors can stay in it.
        h = upper if r.rows == a.rows else scratch_for(plan, "factor", upper, a.rows, a.cols)
        tau = scratch_for(plan, "tau", upper, k, 1)
        geqrf(plan, table, h, tau, source)
        if unitary:
            orgqr(plan, table, unitary, h, tau)
        copy(plan.main, upper, h[: r.rows, :], upper=True)
