"""Runs the FUSION table in JAX's CPU `jit`."""

import os
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from serving import Subject, serve


def add_layer_norm(x: Array, r: Array, g: Array, b: Array) -> Array:
    return jax.nn.standardize(x + r, epsilon=1e-5) * g + b


def black_scholes(spot: Array, strike: Array, years: Array) -> Array:
    def cdf(d: Array) -> Array:
        return 0.5 * (1 + lax.erf(d * 0.70710678))

    spread = 0.2 * jnp.sqrt(years)
    d1 = (jnp.log(spot / strike) + 0.07 * years) / spread
    return spot * cdf(d1) - strike * jnp.exp(-0.05 * years) * cdf(d1 - spread)


def adam(p: Array, g: Array, m: Array, v: Array) -> tuple[Array, Array, Array]:
    m = m * 0.9 + g * 0.1
    v = v * 0.999 + g * g * 0.001
    return p - 1e-3 * m / (jnp.sqrt(v) + 1e-8), m, v


def heat(u: Array) -> Array:
    mid = u[1:-1, 1:-1]
    return mid + 0.1 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * mid)


def nbody(p: Array) -> Array:
    d = p[:, :, None] - p[:, None, :]
    r = lax.rsqrt((d * d).sum(0) + 1e-3)
    return (d * (r * r * r)).sum(2)


def standardize_columns(x: Array) -> Array:
    centred = x - x.mean(0)
    return centred * lax.rsqrt((centred * centred).mean(0) + 1e-5)


FUNCTIONS: dict[str, Callable[..., Array]] = {
    "sin_cos": lambda x: jnp.sin(x) + jnp.cos(x),
    "bias_gelu": lambda x, b: jax.nn.gelu(x + b, approximate=True),
    "softmax": lambda x: jax.nn.softmax(x * 0.125, -1),
    "add_layer_norm": add_layer_norm,
    "black_scholes": black_scholes,
    "black_scholes_double": black_scholes,
    "heat": heat,
    "nbody": nbody,
    "standardize_columns": standardize_columns,
    "normalize_points": lambda p: p * lax.rsqrt((p * p).sum(1, keepdims=True)),
}


def adam_in_place(p: Array, g: Array, m: Array, v: Array) -> Subject:
    """Donating the old state lets JAX write the new one over it."""
    update = jax.jit(adam, donate_argnums=(0, 2, 3))

    def step() -> object:
        nonlocal p, m, v
        p, m, v = update(p, g, m, v)
        return jax.block_until_ready((p, m, v))

    return Subject(step, [])


def load(name: str, arrays: list[np.ndarray]) -> Subject | None:
    inputs = [jnp.array(array) for array in arrays]
    if name == "adam":
        return adam_in_place(*inputs)
    compiled = jax.jit(FUNCTIONS[name])
    return Subject(lambda *each: compiled(*each).block_until_ready(), inputs)


if __name__ == "__main__":
    # XLA has no setting for this: it starts a thread for each core that the process may use.
    cores = sorted(os.sched_getaffinity(0))[: int(os.environ["OMP_NUM_THREADS"])]
    os.sched_setaffinity(0, cores)
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)
    # Each result is waited for, so handing the call to another thread would only add time.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    serve(lambda: f"JAX {jax.__version__}, {len(cores)} threads", load)
