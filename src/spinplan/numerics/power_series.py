"""Power series of algebraic functions, by recurrence."""

from collections.abc import Sequence

from spinplan.base.engine import Array, jax, jnp


def root_of_ratio(above: Sequence[Array], below: Sequence[Array], count: int) -> Array:
    """The coefficients of z¹ to z^count in G = √(P / Q), with the powers first.

    `above` and `below` are those of the polynomials P and Q from z¹ on; both start with 1. They may be arrays that
    broadcast. Since 2 P Q G′ = (P′ Q − P Q′) G, each coefficient follows from the few before it.
    """
    order = len(above) + len(below)
    zero = jnp.zeros_like(sum(above) + sum(below))
    products = [zero] * (order + 1)  # of P Q
    skews = [zero] * (order + 1)  # of z (P′ Q − P Q′)
    for i, p in enumerate([zero + 1, *above]):
        for j, q in enumerate([zero + 1, *below]):
            products[i + j] += p * q
            skews[i + j] += (i - j) * p * q

    def step(latest: list[Array], n: Array) -> tuple[list[Array], Array]:
        terms = [(skews[k] - 2 * (n - k) * products[k]) * earlier for k, earlier in enumerate(latest, 1)]
        coefficient = sum(terms, zero) / (2 * n)
        return [coefficient, *latest[:-1]], coefficient

    first = [zero + 1] + [zero] * (order - 1)
    return jax.lax.scan(step, first, jnp.arange(1.0, count + 1))[1]
