"""Complex ops and Fourier transforms. Each row pairs up real inputs, and gives the parts of its result."""

from inputs import between, index, mask, nonzero, real
from table import DOUBLE, WIDE, prelude, row

prelude(
    """#include <dyn/fft.hpp>
/// The inputs may be any_tensors, which complex functions do not take.
template <class T>
dyn::tensor<T> typed(const dyn::any_tensor& x) { return x.as<T>(); }
template <class T>
dyn::tensor<std::complex<T>> pair_up(const dyn::any_tensor& x, const dyn::any_tensor& y) {
  return dyn::complex(x.as<T>(), y.as<T>());
}
template <class T>
std::vector<dyn::any_tensor> parts(const dyn::tensor<std::complex<T>>& z) { return {real(z), imag(z)}; }
template <class T>
std::vector<dyn::any_tensor> parts(const dyn::tensor<T>& x) { return {x}; }"""
)


def case(label: str, cpp: str, torch: str | None = None, /, **options: object) -> None:
    """`z` is x + iy, `w` is u + iv, and `r` is x. PyTorch's expression is the same unless it is given."""
    if torch is None:
        torch = cpp.replace("std::nullopt", "None").replace("::", ".").replace("{", "[").replace("}", "]")
    ours, theirs = "", ""
    for name, first, second in (("z", "x", "y"), ("w", "u", "v")):
        if second in options:
            ours += f"const auto {name} = pair_up<T>({first}, {second}); "
            theirs += f"{name} = complex({first}, {second}); "
    if "y" not in options:
        ours += "const auto r = typed<T>(x); "
        theirs += "r = x; "
    theirs += f"out = {torch}; several(out.real, out.imag) if out.is_complex() else several(out)"
    row(label, f"{ours}parts({cpp})", theirs, **({"types": DOUBLE, "tol": 16} | options))


Z = {"x": nonzero(3, 4), "y": nonzero(3, 4)}
W = {"u": nonzero(4), "v": nonzero(4)}

case("add and sub", "2.0 - (z + w) + typed<T>(u)", "2.0 - (z + w) + u", **Z, **W)
case("mul", "z * conj(w) * std::complex<T>(1, 2)", "z * conj(w) * (1 + 2j)", **Z, **W)
case("div", "z / w", **Z, **W)
case("polar", "dyn::polar(abs(z) + 1, angle(z))", "polar(abs(z) + 1, angle(z))", **Z)
for function in ("exp", "log", "sqrt", "sin", "cos", "tanh", "tan", "cosh"):
    case(function, f"{function}(z)", **Z)
case("pow", "pow(z, w)", **Z, u=between(-1, 1, 4), v=between(-1, 1, 4))
case("pow whole", "pow(z, -3)", **Z)
case("where", "where(typed<bool>(m), z, w)", "where(m, z, w)", **Z, **W, m=mask(3, 4))
case("sums", "cumsum(z, -1) + sum(z, 0) + mean(z)", **Z)
case("views", "cat({flip(transpose(z, 0, -1), {0}), unsqueeze(w, -1)}, -1)", **Z, **W)
case(
    "index_select",
    "index_select(z, -1, typed<std::int64_t>(i))",
    "index_select(z, -1, i)",
    **Z,
    i=index(4, 5),
)
case("matmul", "matmul(z, w)", **Z, **W)

LINES = {"x": real(3, 8), "y": real(3, 8)}
case("fft", "fft::fft(z)", **LINES, types=WIDE)
case("fft of reals padded", 'fft::fft(r, 5, 0, "ortho")', x=real(3, 2))
case("ifft of a prime", "fft::ifft(z)", x=real(29), y=real(29))
case("rfft", "fft::rfft(r)", x=real(3, 8))
case("rfft odd and cut", 'fft::rfft(r, 5, -1, "forward")', x=real(2, 7))
case("irfft", "fft::irfft(z)", x=real(3, 5), y=real(3, 5))
case("irfft odd", "fft::irfft(z, 7)", x=real(3, 5), y=real(3, 5))
case("fft2", "fft::fftshift(fft::fft2(z))", x=real(3, 4), y=real(3, 4))
case("ifft2", "fft::ifft2(fft::ifftshift(z, 0), {2, -1}, {1, 0})", x=real(3, 4), y=real(3, 4))
case("rfft2", 'fft::rfft2(r, std::nullopt, {-2, -1}, "ortho")', x=real(2, 3, 4))
case("irfft2", "fft::irfft2(z)", x=real(3, 4), y=real(3, 4))
case(
    "stft",
    "stft(r, 6, 2, 4, typed<T>(h))",
    "stft(r, 6, 2, 4, h, return_complex=True)",
    x=real(2, 9),
    h=real(4),
)
case(
    "stft of a complex signal",
    'stft(z, 4, 3, std::nullopt, std::nullopt, false, "reflect", true)',
    "stft(z, 4, 3, center=False, normalized=True, return_complex=True)",
    x=real(11),
    y=real(11),
)
