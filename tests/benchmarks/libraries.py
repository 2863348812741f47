"""Each library behind one interface. `trainer` returns a function that takes a step on a batch."""

from functools import partial

import numpy as np


class Eager:
    """minigrad and PyTorch, which have the same functions and optimizers."""

    def __init__(self, top, functions, optimizers, sparse):
        self.tanh, self.optimizers = top.tanh, optimizers
        for name in ("linear", "relu", "gelu", "cross_entropy", "embedding"):
            setattr(self, name, getattr(functions, name))
        if sparse:
            self.embedding = partial(functions.embedding, sparse=True)
        self.conv = partial(functions.conv2d, padding=1)
        self.max_pool = partial(functions.max_pool2d, kernel_size=2)
        self.attention = partial(functions.scaled_dot_product_attention, is_causal=True)
        self.layer_norm = lambda x, weight, bias: functions.layer_norm(
            x, weight.shape, weight, bias
        )

    def trainer(self, workload, weights, loss):
        w = {name: self.parameter(weights.pop(name)) for name in list(weights)}
        kind = getattr(self.optimizers, workload.optimizer, None)
        optimizer = kind and kind(w.values(), lr=workload.lr)

        def step(batch):
            if optimizer:
                optimizer.zero_grad()
            value = loss(self, w, *batch)
            value.backward()
            if optimizer:
                optimizer.step()
            return value.item()

        return step


class Minigrad(Eager):
    def __init__(self, sparse=False):
        import minigrad as mg

        super().__init__(mg, mg, mg.optim, False)
        self.log_sigmoid, self.parameter, self.data = mg.log_sigmoid, mg.Variable, np.asarray


class PyTorch(Eager):
    def __init__(self, sparse=False):
        import torch

        super().__init__(torch, torch.nn.functional, torch.optim, sparse)
        self.log_sigmoid, self.data = torch.nn.functional.logsigmoid, torch.from_numpy
        self.parameter = lambda array: torch.from_numpy(array).requires_grad_()


class LikeNumPy:
    """The layers and optimizers, for libraries that offer NumPy's functions as `xp`."""

    data = staticmethod(np.asarray)

    def tanh(self, x):
        return self.xp.tanh(x)

    def relu(self, x):
        return self.xp.maximum(x, 0)

    def linear(self, x, weight, bias):
        rows = self.xp.matmul(x.reshape(-1, x.shape[-1]), weight.T) + bias
        return rows.reshape(*x.shape[:-1], -1)

    def embedding(self, index, table):
        return table[index]

    def log_sigmoid(self, x):
        return -self.xp.logaddexp(np.float32(0), -x)

    def log_softmax(self, x):
        x = x - self.xp.max(x, axis=-1, keepdims=True)
        return x - self.xp.log(self.xp.sum(self.xp.exp(x), axis=-1, keepdims=True))

    def cross_entropy(self, logits, labels):
        return -self.xp.mean(self.log_softmax(logits)[np.arange(len(labels)), labels])

    def max_pool(self, x):
        n, c, h, w = x.shape
        return self.xp.max(x.reshape(n, c, h // 2, 2, w // 2, 2), axis=(3, 5))

    def layer_norm(self, x, weight, bias):
        x = x - self.xp.mean(x, axis=-1, keepdims=True)
        return x / self.xp.sqrt(self.xp.mean(x * x, axis=-1, keepdims=True) + 1e-5) * weight + bias

    def gelu(self, x):
        return 0.5 * x * (1 + self.erf(x * 0.5**0.5))

    def attention(self, q, k, v):
        mask = np.where(np.tri(q.shape[-2]), 0, -1e9).astype(np.float32)
        scores = self.xp.matmul(q, self.xp.swapaxes(k, -1, -2)) * q.shape[-1] ** -0.5 + mask
        return self.xp.matmul(self.xp.exp(self.log_softmax(scores)), v)

    def updated(self, workload, weights, grads, moments, count):
        if workload.optimizer in ("", "SGD"):
            return {name: w - workload.lr * grads[name] for name, w in weights.items()}, moments
        shrink = 1 - 0.01 * workload.lr if workload.optimizer == "AdamW" else 1
        weights, moments = dict(weights), dict(moments)
        for name, g in grads.items():
            mean, square = moments[name]
            moments[name] = mean, square = 0.9 * mean + 0.1 * g, 0.999 * square + 0.001 * g * g
            direction = mean / (1 - 0.9**count) / ((square / (1 - 0.999**count)) ** 0.5 + 1e-8)
            weights[name] = shrink * weights[name] - workload.lr * direction
        return weights, moments

    def compiled(self, function):
        return function

    def trainer(self, workload, weights, loss):
        @self.compiled
        def advance(state, batch, count):
            value, grads = self.value_and_grad(lambda w: loss(self, w, *batch))(state[0])
            return self.updated(workload, state[0], grads, state[1], count), value

        adam = workload.optimizer.startswith("Adam")
        moments = {name: (0 * w, 0 * w) for name, w in weights.items() if adam}
        state, count = (weights, moments), 0

        def step(batch):
            nonlocal state, count
            count += 1
            state, value = advance(state, batch, count)
            return float(value)

        return step


class Jax(LikeNumPy):
    def __init__(self, sparse=False):
        import jax

        self.xp, self.data, self.erf = jax.numpy, jax.numpy.asarray, jax.lax.erf
        self.value_and_grad, self.lax = jax.value_and_grad, jax.lax
        self.compiled = partial(jax.jit, donate_argnums=0)

    def conv(self, x, weight, bias):
        return self.lax.conv(x, weight, (1, 1), "SAME") + bias[:, None, None]


class Autograd(LikeNumPy):
    def __init__(self, sparse=False):
        import autograd
        from autograd.scipy.special import erf

        self.xp, self.erf, self.value_and_grad = autograd.numpy, erf, autograd.value_and_grad

    def conv(self, x, weight, bias):
        # Its own convolve does not use BLAS, and is many times slower than this.
        (n, _, h, w), xp = x.shape, self.xp
        x = xp.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1)), "constant")
        cells = xp.stack([x[:, :, i : i + h, j : j + w] for i in range(3) for j in range(3)], 2)
        out = xp.matmul(weight.reshape(len(weight), -1), cells.reshape(n, -1, h * w))
        return out.reshape(n, -1, h, w) + bias[:, None, None]


class MyGrad(LikeNumPy):
    def __init__(self, sparse=False):
        import mygrad
        from mygrad.nnet import conv_nd, max_pool

        self.xp = mygrad
        self.conv = lambda x, w, bias: conv_nd(x, w, stride=1, padding=1) + bias[:, None, None]
        self.max_pool = lambda x: max_pool(x, (2, 2), 2)

    def gelu(self, x):  # it has no erf
        return 0.5 * x * (1 + self.xp.tanh(0.7978846 * (x + 0.044715 * x * x * x)))

    def value_and_grad(self, function):
        def both(weights):
            tensors = {name: self.xp.tensor(w, copy=False) for name, w in weights.items()}
            value = function(tensors)
            value.backward()
            return value.item(), {name: tensor.grad for name, tensor in tensors.items()}

        return both


# By name: the class, and the package that must be installed.
LIBRARIES = {
    "PyTorch": (PyTorch, "torch"),
    "minigrad": (Minigrad, "minigrad"),
    "minigrad fast": (Minigrad, "numba"),
    "JAX": (Jax, "jax"),
    "autograd": (Autograd, "autograd"),
    "MyGrad": (MyGrad, "mygrad"),
}
