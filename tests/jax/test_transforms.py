"""JAX's transformations and sharding, over our kernels."""

import re
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import jax.scipy.linalg as jsl
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import cholsolve.jax
from cholsolve.dispatch.operation import Operation
from tests.jax.calls import assert_close, compare, eigh, general, positive

A = positive(4, 4, 4, dtype="float32")


def likelihood(a):
    factor = jnp.linalg.cholesky(a)
    whitened = jsl.solve_triangular(factor, jnp.arange(4, dtype=a.dtype), lower=True)
    return whitened @ whitened / 2 + jnp.log(factor.diagonal()).sum()


def scanned(a):
    return jax.lax.scan(lambda _, x: (None, jax.checkpoint(likelihood)(x)), None, a)[1].sum()


TRANSFORMED = {
    "vmap of grad": lambda a: jax.vmap(jax.grad(likelihood), in_axes=1)(a.swapaxes(0, 1)),
    "hessian": lambda a: jax.hessian(likelihood)(a[0]),
    "grad of scan": jax.grad(scanned),
}


@pytest.mark.parametrize("name", TRANSFORMED)
def test_transformations(name):
    record = compare(TRANSFORMED[name], A)
    assert (set(record.taken), record.left) == ({"cholesky", "trsm"}, {})


LOSSES = {
    "lu": lambda a: jnp.linalg.slogdet(a)[1] + jnp.linalg.inv(a)[0, 1].real,
    "qr": lambda a: sum(x[0, 1].real for x in jnp.linalg.qr(a)),
    "eigh": lambda a: sum(x.real.ravel()[1] for x in eigh(a)),
    "eig": lambda a: abs(jnp.linalg.eigvals(a)).max(),
    "svd": lambda a: abs(jnp.linalg.svd(a, full_matrices=False)[0][0, 1]),
}


@pytest.mark.slow
@pytest.mark.parametrize("family", LOSSES)
def test_complex_gradients(family):
    record = compare(jax.vmap(jax.grad(LOSSES[family])), general(2, 4, 4, dtype="complex128"))
    assert record.taken[family]
    assert not record.left


def batched(a):
    """With explicit sharding, JAX's own `cholesky` and `qr` fail as they clear a triangle."""
    factor, raw = jax.lax.linalg.cholesky_p.bind(a), jnp.linalg.qr(a, mode="raw")
    return factor.diagonal(0, 1, 2), jnp.linalg.solve(a, a.mT + 1), raw, jnp.linalg.svdvals(a)


@pytest.fixture
def batches(monkeypatch):
    """The leading axis of each call that runs."""
    seen, apply = [], Operation.apply
    monkeypatch.setattr(Operation, "apply", lambda *x: seen.append(len(x[1][0])) or apply(*x))
    return seen


@pytest.mark.parametrize(
    "how",
    [
        "shardy",
        *(pytest.param(x, marks=pytest.mark.slow) for x in ("gspmd", "explicit", "shard_map")),
    ],
)
def test_a_sharded_batch_stays_sharded(how, batches, request):
    if how == "gspmd":
        if not hasattr(jax.config, "jax_use_shardy_partitioner"):
            pytest.skip("this JAX has only Shardy")
        jax.config.update("jax_use_shardy_partitioner", False)
        request.addfinalizer(lambda: jax.config.update("jax_use_shardy_partitioner", True))
    mesh = jax.make_mesh((2,), ("i",), (AxisType.Explicit if how == "explicit" else AxisType.Auto,))
    function, sharding = batched, NamedSharding(mesh, P("i"))
    if how == "shard_map":
        function = jax.shard_map(batched, mesh=mesh, in_specs=P("i"), out_specs=P("i"))
    expected, a = jax.jit(batched)(A), jax.device_put(A, sharding)
    with cholsolve.jax.enable(cpu=True), jax.set_mesh(mesh):
        compiled = jax.jit(function).lower(a).compile()
        results = compiled(a)
    assert_close(results, expected)
    assert all(x.sharding.is_equivalent_to(sharding, x.ndim) for x in jax.tree.leaves(results))
    assert not re.search("all-gather|all-reduce|all-to-all", compiled.as_text())
    assert batches == [2] * 12  # Six calls on each device.


def test_sharded_rows_are_gathered(batches):
    mesh = jax.make_mesh((2,), ("i",), (AxisType.Auto,))
    assert compare(jnp.linalg.cholesky, jax.device_put(A[0], NamedSharding(mesh, P("i")))).taken
    assert batches == [4, 4]


def test_threads_on_both_devices():
    expected = [*jnp.linalg.cholesky(A)]

    def factor(at):
        return jnp.linalg.cholesky(jax.device_put(A[at], jax.devices()[at % 2]))

    with cholsolve.jax.enable(cpu=True) as record, ThreadPoolExecutor(4) as pool:
        assert_close([*pool.map(factor, range(4))], expected)
    assert record.taken["cholesky"]
