"""Discrete Fourier transforms, with the arguments of `numpy.fft`."""

from collections.abc import Sequence

import numpy as np

from minigrad.core import dtypes
from minigrad.core.op import Op, Tensor, as_tensor
from minigrad.kernels.addressing import check_axis
from minigrad.kernels.types import Array
from minigrad.ops.complex_parts import real
from minigrad.ops.convert import widened
from minigrad.ops.joins import along
from minigrad.ops.shape import pad
from minigrad.ops.traits import composite, internal

Lengths = Sequence[int] | None


@internal
@Op.declare(linear=True, accepts=dtypes.AS_FLOAT)
def dft(x: Array, axis: int, inverse: bool, norm: str | None) -> Array:
    """The transform along one axis. Its matrix is symmetric, so it is its own rule."""
    return (np.fft.ifft if inverse else np.fft.fft)(x, None, axis, norm)  # type: ignore[arg-type]


dft.backward(x=lambda g, axis, inverse, norm: dft(g, axis, inverse, norm))


def _resized(x: Tensor, n: int | None, axis: int) -> Tensor:
    """Cut, or padded with zeros."""
    x = widened(as_tensor(x))
    axis = check_axis(axis, x.ndim)
    if n is None or n == x.shape[axis]:
        return x
    if n < 1:
        raise ValueError(f"the length must be at least 1, not {n}")
    if n < x.shape[axis]:
        return x[along(axis, slice(int(n)))]
    return pad(x, [(0, (int(n) - x.shape[a]) * (a == axis)) for a in range(x.ndim)])


@composite
def fft(a: Tensor, n: int | None = None, axis: int = -1, norm: str | None = None) -> Tensor:
    """The transform along `axis`, cut or padded to the length `n`."""
    return dft(_resized(a, n, axis), axis, False, norm)


@composite
def ifft(a: Tensor, n: int | None = None, axis: int = -1, norm: str | None = None) -> Tensor:
    """The inverse of `fft`."""
    return dft(_resized(a, n, axis), axis, True, norm)


@composite
def rfft(a: Tensor, n: int | None = None, axis: int = -1, norm: str | None = None) -> Tensor:
    """`fft` of real values, without the negative frequencies."""
    if as_tensor(a).dtype.kind == "c":
        raise TypeError(f"dtype {as_tensor(a).dtype} is not supported; use fft")
    whole = fft(a, n, axis, norm)
    return _resized(whole, whole.shape[axis] // 2 + 1, axis).copy()


@composite
def irfft(a: Tensor, n: int | None = None, axis: int = -1, norm: str | None = None) -> Tensor:
    """The inverse of `rfft`. `n` is the length of the result, by default an even one."""
    a = as_tensor(a)
    axis = check_axis(axis, a.ndim)
    n = 2 * (a.shape[axis] - 1) if n is None else int(n)
    half = _resized(a, n // 2 + 1, axis)
    # A frequency counts twice if its negative is another one.
    counts = 1 + (np.arange(n // 2 + 1) * 2 % max(n, 1) != 0).astype(np.int8)
    return real(ifft(half * counts.reshape(-1, *[1] * (a.ndim - axis - 1)), n, axis, norm))


def _pairs(a: Tensor, s: Lengths, axes: Lengths) -> list[tuple[int | None, int]]:
    axes = range(-(as_tensor(a).ndim if s is None else len(s)), 0) if axes is None else axes
    if s is not None and len(s) != len(axes):
        raise ValueError(f"s {s} and axes {axes} must be equally long")
    sizes = [None] * len(axes) if s is None else s
    return [(None if n == -1 else n, axis) for n, axis in zip(sizes, axes, strict=True)]


@composite
def fftn(a: Tensor, s: Lengths = None, axes: Lengths = None, norm: str | None = None) -> Tensor:
    """`fft` along each of `axes`, by default all."""
    for n, axis in _pairs(a, s, axes):
        a = fft(a, n, axis, norm)
    return a


@composite
def ifftn(a: Tensor, s: Lengths = None, axes: Lengths = None, norm: str | None = None) -> Tensor:
    """The inverse of `fftn`."""
    for n, axis in _pairs(a, s, axes):
        a = ifft(a, n, axis, norm)
    return a


@composite
def rfftn(a: Tensor, s: Lengths = None, axes: Lengths = None, norm: str | None = None) -> Tensor:
    """`rfft` along the last of `axes`, and `fft` along the others."""
    for number, (n, axis) in enumerate(_pairs(a, s, axes)[::-1]):
        a = (fft if number else rfft)(a, n, axis, norm)
    return a


@composite
def irfftn(a: Tensor, s: Lengths = None, axes: Lengths = None, norm: str | None = None) -> Tensor:
    """The inverse of `rfftn`."""
    pairs = _pairs(a, s, axes)
    for number, (n, axis) in enumerate(pairs, 1):
        a = (ifft if number < len(pairs) else irfft)(a, n, axis, norm)
    return a


@composite
def fft2(a: Tensor, s: Lengths = None, axes: Lengths = (-2, -1), norm: str | None = None) -> Tensor:
    """`fftn` on the last two axes."""
    return fftn(a, s, axes, norm)


@composite
def ifft2(
    a: Tensor, s: Lengths = None, axes: Lengths = (-2, -1), norm: str | None = None
) -> Tensor:
    """The inverse of `fft2`."""
    return ifftn(a, s, axes, norm)


@composite
def rfft2(
    a: Tensor, s: Lengths = None, axes: Lengths = (-2, -1), norm: str | None = None
) -> Tensor:
    """`rfftn` on the last two axes."""
    return rfftn(a, s, axes, norm)


@composite
def irfft2(
    a: Tensor, s: Lengths = None, axes: Lengths = (-2, -1), norm: str | None = None
) -> Tensor:
    """The inverse of `rfft2`."""
    return irfftn(a, s, axes, norm)
