"""The loop of a right-looking factorization on two streams."""

from collections.abc import Callable

from cholsolve.runtime import Plan


def look_ahead(
    plan: Plan,
    n: int,
    width: int,
    factor: Callable[[slice], None],
    update: Callable[[slice, slice], None],
    *,
    cols: int = 0,
) -> None:
    """Factor `n` columns by panels of `width`, each while the previous update is still running.

    `factor(panel)` factors some columns, and `update(panel, columns)` applies them to later ones.
    Both launch on `plan.main`, which is the urgent stream for a panel and the update before it.
    A wide matrix has `cols` columns, and those past `n` are only updated.
    """
    urgent, bulk, cols = plan.urgent, plan.main, max(cols, n)
    urgent.wait(bulk)  # The input is ready.
    for k in range(0, n, width):
        panel = slice(k, min(k + width, n))
        with plan.on(urgent), plan.phase("panel"):
            factor(panel)
        bulk.wait(urgent)  # The panel is final.
        if panel.stop == cols:
            break
        ahead = slice(panel.stop, min(panel.stop + width, n))
        if panel.stop < n:
            urgent.wait(bulk)  # The last bulk update also wrote the next panel.
            with plan.on(urgent), plan.phase("look-ahead"):
                update(panel, ahead)
        with plan.phase("update"):
            update(panel, slice(ahead.stop, cols))
