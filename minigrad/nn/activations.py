"""The activation functions, as modules. `inplace` is accepted, and the input is left alone."""

from minigrad.core.op import Tensor, as_tensor
from minigrad.nn.arguments import check_choice
from minigrad.nn.module import Module
from minigrad.ops import activations
from minigrad.ops.logic import where
from minigrad.ops.settings import checked, factor
from minigrad.ops.softmax import log_softmax, softmax
from minigrad.ops.unary import tanh


class ReLU(Module):
    """max(x, 0)."""

    def __init__(self, inplace: bool = False) -> None:
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        return activations.relu(input)


class LeakyReLU(Module):
    """x above 0, else negative_slope·x."""

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        self.inplace = inplace
        self.negative_slope = negative_slope

    def forward(self, input: Tensor) -> Tensor:
        return activations.leaky_relu(input, self.negative_slope)


class ELU(Module):
    """x above 0, else alpha·(eˣ - 1)."""

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        self.inplace = inplace
        self.alpha = alpha

    def forward(self, input: Tensor) -> Tensor:
        return activations.elu(input, self.alpha)


class GELU(Module):
    """x·Φ(x), with Φ the normal distribution function, or its "tanh" approximation."""

    def __init__(self, approximate: str = "none") -> None:
        self.approximate = check_choice(self, "approximate", approximate, "none", "tanh")

    def forward(self, input: Tensor) -> Tensor:
        return activations.gelu(input, self.approximate)


class SiLU(Module):
    """x·sigmoid(x)."""

    def __init__(self, inplace: bool = False) -> None:
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        return activations.silu(input)


class Sigmoid(Module):
    """1 / (1 + e⁻ˣ)."""

    def forward(self, input: Tensor) -> Tensor:
        return activations.sigmoid(input)


class LogSigmoid(Module):
    """log(sigmoid(x))."""

    def forward(self, input: Tensor) -> Tensor:
        return activations.log_sigmoid(input)


class Tanh(Module):
    """The hyperbolic tangent."""

    def forward(self, input: Tensor) -> Tensor:
        return tanh(input)


class Softplus(Module):
    """log(1 + exp(beta·x)) / beta, or just x where beta·x is above `threshold`."""

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        checked("Softplus: beta", beta, beta != 0, "other than 0")
        self.beta, self.threshold = factor(beta), threshold

    def forward(self, input: Tensor) -> Tensor:
        scaled = as_tensor(input) * self.beta
        return where(scaled > self.threshold, input, activations.softplus(scaled) / self.beta)


class _AlongDim(Module):
    def __init__(self, dim: int | None = None) -> None:
        self.dim = dim

    def _axis(self, input: Tensor) -> int:
        if self.dim is None and as_tensor(input).ndim > 2:
            raise ValueError(f"{type(self).__name__}: an input of over two axes needs dim=")
        return -1 if self.dim is None else self.dim


class Softmax(_AlongDim):
    """Scores as probabilities that add up to 1 along `dim`."""

    def forward(self, input: Tensor) -> Tensor:
        return softmax(input, self._axis(input))


class LogSoftmax(_AlongDim):
    """The logarithm of `Softmax`, without its overflow."""

    def forward(self, input: Tensor) -> Tensor:
        return log_softmax(input, self._axis(input))
