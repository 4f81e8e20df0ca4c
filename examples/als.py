"""Half a step of alternating least squares: every user's taste, from the items that they rated."""

from backend import on_gpu, xp

import cholsolve

users, items, rated, rank = 500_000 if on_gpu else 60, 1000, 24, 16
random = xp.random.default_rng(0)
item_factors = random.standard_normal((items, rank), dtype="float32")
seen = item_factors[random.integers(0, items, (users, rated))]
ratings = cholsolve.gemm(seen, random.standard_normal((users, rank, 1), dtype="float32"))

gram = cholsolve.gemm(seen, seen, trans_a="T") + 0.1 * xp.eye(rank, dtype="float32")
# One launch for each 65,536 users factors and solves, and no factor is written to memory.
tastes = cholsolve.solve(gram, cholsolve.gemm(seen, ratings, trans_a="T"), assume_a="pos")

error = cholsolve.gemm(seen, tastes) - ratings
print(f"{users} users, root mean square error {float((error**2).mean()) ** 0.5:.4f}")
