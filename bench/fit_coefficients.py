"""Fits the polynomials of the vectorised math functions and prints them as a C++ header.

    pip install mpmath
    python bench/fit_coefficients.py > include/dyn/math/coefficients.hpp
    clang-format-19 -i include/dyn/math/coefficients.hpp

Each fit is a least-squares fit, reweighted by its own errors until it is nearly minimax (Lawson's
method). The coefficients are then rounded one at a time, so that later ones absorb the rounding.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import mpmath as mp  # type: ignore[import-untyped]

Real = Any  # mpmath has no type annotations.
Function = Callable[[Real], Real]
ROUNDS = 40
POINTS = 160


@dataclass
class Fit:
    coefficients: list[Real]
    error: Real


def rounded(x: Real, bits: int) -> Real:
    with mp.workprec(bits):
        return +x


def nodes(low: Real, high: Real) -> list[Real]:
    """Chebyshev nodes, which avoid the removable singularities at the ends and in the middle."""
    middle, radius = (low + high) / 2, (high - low) / 2
    return [middle - radius * mp.cospi((i + 0.5) / POINTS) for i in range(POINTS)]


def polynomial(f: Function, unit: Function, low: Real, high: Real, terms: int, bits: int) -> Fit:
    """The polynomial nearest to `f`, with the error at `x` counted in multiples of `unit(x)`."""
    points = [(x, unit(x)) for x in nodes(low, high)]
    rows = [[x**k / u for k in range(terms)] for x, u in points]
    targets = [f(x) / u for x, u in points]

    def errors(c: list[Real]) -> list[Real]:
        return [abs(mp.fdot(row, c) - target) for row, target in zip(rows, targets, strict=True)]

    weights = [mp.mpf(1)] * POINTS
    for _ in range(ROUNDS):
        weighted = [[w * v for w, v in zip(weights, c, strict=True)] for c in zip(*rows, strict=True)]
        gram = mp.matrix([[mp.fdot(a, b) for b in zip(*rows, strict=True)] for a in weighted])
        right = mp.matrix([mp.fdot(a, targets) for a in weighted])
        weights = [w * e for w, e in zip(weights, errors(list(mp.lu_solve(gram, right))), strict=True)]
        largest = max(weights)
        weights = [w / largest + 1e-9 for w in weights]
    fitted: list[Real] = []
    for k in range(terms):
        fitted.append(rounded(mp.lu_solve(gram[k:, k:], right[k:, 0])[0], bits))
        right -= gram[:, k] * fitted[k]
    return Fit(fitted, max(errors(fitted)))


def odd_tail(f: Function, high: Real, terms: int, bits: int, skip: int = 0) -> Fit:
    """P in f(x) = x + x^3 P(x^2), or with `skip`, what follows atanh's first `skip` terms there."""

    def tail(z: Real) -> Real:
        head = sum(z**k / (2 * k + 1) for k in range(skip + 1))
        return (f(mp.sqrt(z)) / mp.sqrt(z) - head) / z ** (skip + 1)

    def unit(z: Real) -> Real:
        return f(mp.sqrt(z)) / mp.sqrt(z) / z ** (skip + 1)

    return polynomial(tail, unit, mp.mpf(0), high**2, terms, bits)


def exp(exact: int, terms: int, bits: int) -> Fit:
    """What follows the first `exact` terms of the series, which are 1 or 1 + r."""

    def tail(r: Real) -> Real:
        return (mp.exp(r) - sum(r**k for k in range(exact))) / r**exact

    half = mp.ln2 / 2 * 1.0001
    # The spacing of the results doubles at r = 0, and the error is counted in those steps.
    return polynomial(tail, lambda r: (2 if r > 0 else 1) / r**exact, -half, half, terms, bits)


def sin(terms: int, bits: int) -> Fit:
    """The peak is lifted a little, so that cos(0) is not rounded down. The result is clamped to 1."""
    lift = mp.ldexp(0.4, -bits)
    # The quotient by pi is rounded, so r can pass pi / 2.
    reach = mp.pi / 2 * (1.004 if bits == 24 else 1.000001)
    return odd_tail(lambda r: mp.sin(r) * (1 + lift * (r / reach) ** 2), reach, terms, bits)


def log_direct(terms: int, bits: int) -> Fit:
    low, high = mp.sqrt(0.5) - 1, mp.sqrt(2) - 1
    return polynomial(
        lambda f: (mp.log1p(f) - f) / f**2, lambda f: mp.log1p(f) / f**2, low, high, terms, bits
    )


def erf(limit: int, terms: int, bits: int) -> Fit:
    def unit(x: Real) -> Real:
        # The fit is held tighter at the limit, where the result must be exactly 1.
        return mp.root(mp.erfc(x), 8) / mp.erfc(x) * mp.erf(x) / x / (1 + 30 * (x / limit) ** 60)

    return polynomial(lambda x: 8 * (1 - mp.root(mp.erfc(x), 8)) / x - 1, unit, mp.mpf(0), limit, terms, bits)


def centred(f: Function, unit: Function, low: Real, high: Real, centre: Real, terms: int, bits: int) -> Fit:
    """P in f(x) = P(x - centre)."""
    return polynomial(
        lambda t: f(t + centre), lambda t: unit(t + centre), low - centre, high - centre, terms, bits
    )


def erfc(limit: int, terms: int, bits: int) -> Fit:
    def scaled(u: Real) -> Real:
        x = 3 * u / (1 - u)
        return mp.erfc(x) * mp.exp(x**2) * (1 + 2 * x)

    high = mp.mpf(limit) / (limit + 3)
    return centred(lambda u: (scaled(u) - 1) / u, lambda u: scaled(u) / u, mp.mpf(0), high, 0.5, terms, bits)


def erfinv_at(w: Real) -> Real:
    return mp.erfinv(mp.sqrt(-mp.expm1(-w)))


def erfinv(terms: int, bits: int) -> Fit:
    def ratio(w: Real) -> Real:
        return erfinv_at(w) / mp.sqrt(-mp.expm1(-w))

    first = mp.sqrt(mp.pi) / 2
    return centred(lambda w: (ratio(w) - first) / w, lambda w: ratio(w) / w, mp.mpf(0), 6.25, 3, terms, bits)


def erfinv_tail(centre: int, terms: int, bits: int) -> Fit:
    high = mp.sqrt((bits - 1) * mp.ln2)
    return centred(lambda s: erfinv_at(s**2) - s, lambda s: s, mp.mpf(2.5), high, centre, terms, bits)


def relative(f: Function, reach: Real, terms: int, bits: int) -> Fit:
    """`f` on either side of zero, to a relative error."""
    return polynomial(f, f, -mp.mpf(reach), mp.mpf(reach), terms, bits)


def asymptotic(tail: Function, whole: Function, power: int, terms: int, bits: int) -> Fit:
    """P in tail(x) = P(1 / x^2) / x^power for x >= 8, where `tail` is a part of `whole`."""

    def scaled(f: Function) -> Function:
        return lambda z: f(1 / mp.sqrt(z)) / mp.sqrt(z) ** power

    return polynomial(scaled(tail), scaled(whole), mp.mpf(0), mp.mpf(1) / 64, terms, bits)


def stirling_tail(x: Real) -> Real:
    return mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2


def pieces(x: Real, widths: list[int]) -> list[Real]:
    """Positive numbers of the given widths in bits whose sum is nearly `x`."""
    parts: list[Real] = []
    for width in widths[:-1]:
        parts.append(mp.fadd(x - sum(parts), 0, prec=width, rounding="d"))
    return [*parts, rounded(x - sum(parts), widths[-1])]


def print_table(name: str, meaning: str, values: list[Real], bits: int) -> None:
    kind, digits, suffix = ("float", 9, "f") if bits == 24 else ("double", 17, "")
    literals = ", ".join(f"{float(v):#.{digits}g}{suffix}" for v in values)
    print(f"  /// {meaning}\n  static constexpr {kind} {name}[] = {{{literals}}};")


def print_tables(bits: int) -> None:
    single = bits == 24

    def table(name: str, meaning: str, fit: Fit) -> None:
        print(f"{name}, {bits} bits: error {float(fit.error * 2**bits):.3f} / 2^{bits}", file=sys.stderr)
        print_table(name, meaning, fit.coefficients, bits)

    print(f"template <>\nstruct coefficients<{'float' if single else 'double'}> {{")
    table("exp", "exp(r) = 1 + r P(r) for |r| <= ln(2) / 2.", exp(1, 5 if single else 10, bits))
    table("exp_fine", "exp(r) = 1 + r + r^2 P(r), a degree higher.", exp(2, 5 if single else 10, bits))
    ratio = 3 - mp.sqrt(8)
    if single:
        table("log", "log(1 + f) = f + f^2 P(f) for 1 + f within sqrt(2) of 1.", log_direct(8, bits))
    else:
        fit = odd_tail(mp.atanh, ratio, 6, bits)
        doubled = Fit([2 * c for c in fit.coefficients], fit.error)
        table("log", "2 atanh(s) = 2 s + s^3 P(s^2) for |s| <= 3 - sqrt(8).", doubled)
    fit = odd_tail(mp.atanh, ratio, 3 if single else 7, bits, skip=1)
    table("atanh_tail", "atanh(s) = s + s^3 / 3 + s^5 P(s^2) for |s| <= 3 - sqrt(8).", fit)
    table("sin", "sin(r) = r + r^3 P(r^2) for |r| <= pi / 2.", sin(4 if single else 8, bits))
    fit = odd_tail(mp.tanh, mp.ln2 / 4 * 1.0001, 2 if single else 6, bits)
    table("tanh", "tanh(r) = r + r^3 P(r^2) for |r| <= ln(2) / 4.", fit)
    limit, terms = (4, 8) if single else (6, 24)
    table("erf", f"8 (1 - erfc(x)^(1/8)) = x + x P(x) for 0 <= x <= {limit}.", erf(limit, terms, bits))
    limit, terms = (11, 10) if single else (28, 23)
    meaning = f"(1 + 2 x) exp(x^2) erfc(x) = 1 + u P(u - 1/2) with u = x / (x + 3), for 0 <= x <= {limit}."
    table("erfc", meaning, erfc(limit, terms, bits))
    meaning = "erfinv(x) / x = sqrt(pi) / 2 + w P(w - 3) with w = -log(1 - x^2), for w <= 6.25."
    table("erfinv", meaning, erfinv(10 if single else 24, bits))
    centre, terms = (3, 8) if single else (4, 30)
    meaning = f"erfinv(x) = s + P(s - {centre}) with s = sqrt(w), for larger w."
    table("erfinv_tail", meaning, erfinv_tail(centre, terms, bits))
    # The quotient by pi / 2 is rounded, so r can pass pi / 4.
    fit = odd_tail(mp.tan, mp.pi / 4 * (1.02 if single else 1.000001), 6 if single else 14, bits)
    table("tan", "tan(r) = r + r^3 P(r^2) for |r| <= pi / 4.", fit)
    for name, f, reach, counts in (
        ("asin", mp.asin, 0.5, (5, 12)),
        ("atan", mp.atan, 0.5, (5, 12)),
        ("sinh", mp.sinh, 1, (3, 7)),
    ):
        fit = odd_tail(f, mp.mpf(reach), counts[0 if single else 1], bits)
        table(name, f"{name}(r) = r + r^3 P(r^2) for |r| <= {reach}.", fit)
    fit = relative(lambda t: mp.loggamma(1 + t) / (t * (t - 1)), 0.5, 13 if single else 28, bits)
    table("lgamma_near_one", "lgamma(1 + t) = t (t - 1) P(t) for |t| <= 1/2.", fit)
    fit = relative(lambda t: mp.loggamma(2 + t) / t, 0.5, 9 if single else 18, bits)
    table("lgamma_near_two", "lgamma(2 + t) = t P(t) for |t| <= 1/2.", fit)
    fit = asymptotic(stirling_tail, mp.loggamma, 1, 2 if single else 6, bits)
    table("lgamma_far", "lgamma(x) = (x - 1/2) log(x) - x + log(2 pi) / 2 + P(1 / x^2) / x for x >= 8.", fit)
    fit = asymptotic(lambda x: mp.log(x) - 0.5 / x - mp.digamma(x), mp.digamma, 2, 2 if single else 6, bits)
    table("digamma_far", "digamma(x) = log(x) - 1 / (2 x) - P(1 / x^2) / x^2 for x >= 8.", fit)
    fit = asymptotic(
        lambda x: mp.psi(1, x) - 1 / x - 0.5 / x**2, lambda x: 1 / x, 3, 2 if single else 6, bits
    )
    table("trigamma_far", "trigamma(x) = 1 / x + 1 / (2 x^2) + P(1 / x^2) / x^3 for x >= 8.", fit)
    short = 12 if single else 29
    print_table("pi", "Pi as a sum.", pieces(+mp.pi, [bits] * 3), bits)
    meaning = f"Pi as a sum whose leading terms have {short} bits."
    print_table("pi_short", meaning, pieces(+mp.pi, [short] * 3 + [bits]), bits)
    meaning = "ln(2) as a sum whose first term times any exponent is exact."
    print_table("ln2", meaning, pieces(+mp.ln2, [15 if single else 41, bits]), bits)
    meaning = "log10(2), in the same way."
    print_table("log10_2", meaning, pieces(mp.log10(2), [15 if single else 41, bits]), bits)
    print_table("log10_e", "log10(e) as a sum.", pieces(1 / mp.ln10, [bits] * 2), bits)
    print_table("log2_e", "log2(e) as a sum.", pieces(1 / mp.ln2, [bits] * 2), bits)
    print_table("third", "1 / 3 as a sum.", pieces(mp.mpf(1) / 3, [bits] * 2), bits)
    print("};\n")


def main() -> None:
    mp.mp.prec = 400
    print("// The constants of the math functions, lowest power first, written by bench/fit_coefficients.py.")
    print("#pragma once\n\nnamespace dyn::detail::simd {\n\ntemplate <class T>\nstruct coefficients;\n")
    print_tables(24)
    print_tables(53)
    print("}  // namespace dyn::detail::simd")


if __name__ == "__main__":
    main()
