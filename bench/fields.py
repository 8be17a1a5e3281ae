"""The functions of the FIELDS table: array programs from outside machine learning."""

import torch
from torch import Tensor


def particles(position: Tensor, velocity: Tensor, mass: Tensor) -> tuple[Tensor, Tensor]:
    """One step under a central pull and quadratic drag, inside a box."""
    pull = ((position * position).sum(1, keepdim=True) + 0.1).rsqrt()
    speed = (velocity * velocity).sum(1, keepdim=True).sqrt()
    velocity = velocity - 0.01 * (position * (pull * pull * pull) + velocity * (0.1 * speed / mass))
    return (position + 0.01 * velocity).clamp(-3, 3), velocity


def wave_3d(u: Tensor, before: Tensor) -> Tensor:
    """The wave equation's next step, by a stencil of seven points."""
    mid = u[1:-1, 1:-1, 1:-1]
    around = (
        u[:-2, 1:-1, 1:-1] + u[2:, 1:-1, 1:-1] + u[1:-1, :-2, 1:-1]
        + u[1:-1, 2:, 1:-1] + u[1:-1, 1:-1, :-2] + u[1:-1, 1:-1, 2:]
    )  # fmt: skip
    return 2 * mid - before + 0.1 * (around - 6 * mid)


def harris_corners(rgb: Tensor) -> Tensor:
    """A chain of image filters: grey, gradients, a separable blur of their products, and the response."""

    def blur(x: Tensor) -> Tensor:
        across = x[:, :-2] + 2 * x[:, 1:-1] + x[:, 2:]
        return across[:-2] + 2 * across[1:-1] + across[2:]

    grey = 0.299 * rgb[:, :, 0] + 0.587 * rgb[:, :, 1] + 0.114 * rgb[:, :, 2]
    dx, dy = grey[1:-1, 2:] - grey[1:-1, :-2], grey[2:, 1:-1] - grey[:-2, 1:-1]
    xx, yy, xy = blur(dx * dx), blur(dy * dy), blur(dx * dy)
    return xx * yy - xy * xy - 0.04 * (xx + yy).square()


def pairwise_distances(a: Tensor, b: Tensor) -> Tensor:
    return (a[:, None] - b[None]).square().sum(2).sqrt()


def kalman(x: Tensor, p: Tensor, z: Tensor, f: Tensor, h: Tensor) -> tuple[Tensor, Tensor]:
    """One prediction and update for each of many tracks, with 4 states and 2 measurements."""
    x, p = f @ x, f @ p @ f.T + 0.01 * torch.eye(4)
    cross = p @ h.T
    gain = cross @ torch.linalg.inv(h @ cross + torch.eye(2))
    return x + gain @ (z - h @ x), p - gain @ (h @ p)


def monte_carlo(spot: Tensor) -> Tensor:
    """The price of an Asian call, from 16,384 random paths of 64 steps."""
    paths = spot * (0.0005 + 0.025 * torch.randn(16384, 64)).cumsum(1).exp()
    return (paths.mean(1) - 0.9 * spot).relu().mean()


def warp_image(image: Tensor, down: Tensor, right: Tensor) -> Tensor:
    """Moves each pixel by its own offset, and blends the four pixels that it lands between."""
    side = len(image)
    steps = torch.arange(side, dtype=image.dtype)
    y, x = (steps[:, None] + down).clamp(0, side - 2), (steps + right).clamp(0, side - 2)
    top, left = y.floor(), x.floor()
    corner = (top * side + left).long().flatten()

    def pixel(offset: int) -> Tensor:
        return image.flatten().index_select(0, corner + offset).view(side, side)

    return pixel(0).lerp(pixel(1), x - left).lerp(pixel(side).lerp(pixel(side + 1), x - left), y - top)


def deposit_charge(position: Tensor, charge: Tensor) -> Tensor:
    """Particle in cell: shares each charge between the two nearest of 8,192 grid points."""
    place = position * 4096
    cell = place.long()
    share = charge * (place - place.floor())
    return torch.zeros(8192).index_add(0, cell, charge - share).index_add(0, cell + 1, share)


def lorenz(*start: Tensor) -> tuple[Tensor, ...]:
    """One classical Runge-Kutta step for each of an ensemble of Lorenz systems."""

    def slope(x: Tensor, y: Tensor, z: Tensor) -> list[Tensor]:
        return [10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z]

    def slope_after(time: float, k: list[Tensor]) -> list[Tensor]:
        return slope(*(start[i] + time * k[i] for i in range(3)))

    a = slope(*start)
    b = slope_after(0.005, a)
    c = slope_after(0.005, b)
    d = slope_after(0.01, c)
    return tuple(start[i] + 0.01 / 6 * (a[i] + 2 * (b[i] + c[i]) + d[i]) for i in range(3))


def hmm_forward(emissions: Tensor, transitions: Tensor) -> Tensor:
    """The log-likelihood of each of a batch of sequences under a hidden Markov model."""
    alpha = emissions[0]
    for emitted in emissions[1:]:
        alpha = (alpha[:, :, None] + transitions).logsumexp(1) + emitted
    return alpha.logsumexp(1)
