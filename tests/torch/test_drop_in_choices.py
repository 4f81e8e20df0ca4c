"""Choosing what `enable()` takes, and seeing what it took."""

import logging

import pytest

import cholsolve
from cholsolve.dispatch import log
from tests.support.drop_in import counting
from tests.support.tensors import DEVICE, torch

A = torch.tensor([[4.0, 2.0], [2.0, 10.0]], device=DEVICE)
EACH_FAMILY = {
    "cholesky": torch.linalg.cholesky,
    "trsm": lambda a: torch.linalg.solve_triangular(a, a, upper=False),
    "lu": torch.linalg.lu_factor,
    "qr": torch.linalg.qr,
    "eigh": torch.linalg.eigh,
    "eig": torch.linalg.eig,
    "svd": torch.linalg.svd,
}


def enable(**options):
    return cholsolve.torch.enable(cpu=DEVICE == "cpu", **options)


def families_that_launch():
    for family, call in EACH_FAMILY.items():
        with counting() as plans:
            call(A)
        yield from [family] * bool(plans.call_count)


@pytest.mark.parametrize("family", EACH_FAMILY)
def test_only_and_skip(family):
    others = [name for name in EACH_FAMILY if name != family]
    with enable(only=[family]) as only:
        assert [*families_that_launch()] == [family]
    with enable(skip={family}) as skip:
        assert [*families_that_launch()] == others
    assert only.taken == skip.left == {family: 1}
    assert only.left == skip.taken == dict.fromkeys(others, 1)


def test_the_latest_call_decides_and_all_count():
    with enable() as outer:
        with enable(only=("qr", "lu"), skip="lu") as inner:
            assert [*families_that_launch()] == ["qr"]
        assert [*families_that_launch()] == [*EACH_FAMILY]
    assert (inner.taken.total(), outer.taken.total(), outer.left.total()) == (1, 8, 6)


@pytest.mark.parametrize("option", ["only", "skip"])
def test_an_unknown_family_is_refused_and_nothing_is_enabled(option):
    with pytest.raises(ValueError, match=f"{option} .*'potrf'.* {', '.join(EACH_FAMILY)}"):
        enable(**{option: ["lu", "potrf"]})
    assert [*families_that_launch()] == []


def test_the_table_says_why_calls_were_left():
    with enable(skip=["svd"]) as seen:
        assert str(seen) == "PyTorch: no calls were seen"
        for a in A, A, A[:1], A[:1], A[:0, :0]:
            torch.linalg.lu_factor(a)
        torch.linalg.svdvals(A)
        torch.linalg.qr(A)
        with pytest.raises(torch.linalg.LinAlgError) as raised:
            torch.linalg.cholesky_ex(-A, check_errors=True)
    assert raised.value.__context__ is None
    assert str(seen).splitlines() == [
        "PyTorch       taken     left  why left",
        "cholesky          0        1  a matrix failed",
        "lu                2        3  not square (2); empty (1)",
        "qr                1        0",
        "svd               0        1  excluded by only or skip",
    ]


def test_each_new_kind_of_call_is_logged_once(caplog):
    log.once.cache_clear()
    a = A.expand(11, 1, 2, 2)
    with caplog.at_level(logging.DEBUG, "cholsolve"), enable(skip=["svd"]):
        for _ in range(2):
            torch.linalg.eigvalsh(a), torch.linalg.svdvals(a)
    assert caplog.messages == [
        "eigvalsh(float32[11, 1, 2, 2]): syev_thread",
        "aten._linalg_svd.default(float32[11, 1, 2, 2]): left to PyTorch: excluded by only or skip",
    ]
