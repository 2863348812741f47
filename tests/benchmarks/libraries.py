"""Each library behind one interface. `trainer` returns a function that takes a step on a batch."""

from functools import partial

import numpy as np


class Eager:
    """minigrad and PyTorch, which have the same functions and optimizers."""

    def __init__(self, top, functions, sparse):
        self.top, self.tanh = top, top.tanh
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

    def lstm(self, w, x):
        return self.recurrent(x)[0]

    def trainer(self, workload, weights, loss):
        w = {name: self.parameter(weights.pop(name)) for name in list(weights)}
        if "weight_hh_l0" in w:
            self.recurrent = self.top.nn.LSTM(*[w[f"weight_{k}h_l0"].shape[1] for k in "ih"])
            for name in [name for name in w if name.endswith("_l0")]:
                setattr(self.recurrent, name, w[name])
        kind = getattr(self.top.optim, workload.optimizer, None)
        optimizer = kind and kind(w.values(), lr=workload.lr)
        step = self.stepper(partial(loss, self, w), optimizer)
        return lambda batch: step(*batch).item()

    def stepper(self, loss, optimizer, update=None):
        def step(*batch):
            if optimizer:
                optimizer.zero_grad()
            value = loss(*batch)
            value.backward()
            if optimizer:
                (update or optimizer.step)()
            return value

        return step


class Minigrad(Eager):
    def __init__(self, sparse=False):
        import minigrad as mg

        super().__init__(mg, mg, False)
        self.log_sigmoid, self.parameter, self.data = mg.log_sigmoid, mg.nn.Parameter, np.asarray

    def second_derivative(self, f, x):
        x = self.top.Variable(x)
        slope = self.top.gradients(f(x).sum(), x, create_graph=True)
        return self.top.gradients(slope.sum(), x, create_graph=True)


class MinigradCompiled(Minigrad):
    def stepper(self, loss, optimizer):
        return self.top.compile(super().stepper(loss, optimizer))


class PyTorch(Eager):
    def __init__(self, sparse=False):
        import torch

        super().__init__(torch, torch.nn.functional, sparse)
        self.log_sigmoid, self.data = torch.nn.functional.logsigmoid, torch.from_numpy
        self.parameter = lambda array: torch.nn.Parameter(torch.from_numpy(array))

    def second_derivative(self, f, x):
        x, grad = x.clone().requires_grad_(), self.top.autograd.grad
        (slope,) = grad(f(x).sum(), x, create_graph=True)
        return grad(slope.sum(), x, create_graph=True)[0]


class TorchCompile(PyTorch):
    """It needs a C++ compiler. It cannot differentiate `autograd.grad`, but can `func.grad`."""

    def stepper(self, loss, optimizer):
        compile = self.top.compile
        return super().stepper(compile(loss), optimizer, optimizer and compile(optimizer.step))

    def second_derivative(self, f, x):
        grad = self.top.func.grad
        return grad(lambda x: grad(lambda x: f(x).sum())(x).sum())(x)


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

    def second_derivative(self, f, x):
        return self.grad(lambda x: self.grad(lambda x: f(x).sum())(x).sum())(x)

    def lstm(self, w, x):
        def sigmoid(x):
            return 1 / (1 + self.xp.exp(-x))

        def cell(state, gates):
            gates = gates + self.linear(state[0], w["weight_hh_l0"], w["bias_hh_l0"])
            write, forget, new, read = (gates[:, n * size : (n + 1) * size] for n in range(4))
            memory = sigmoid(forget) * state[1] + sigmoid(write) * self.tanh(new)
            hidden = sigmoid(read) * self.tanh(memory)
            return (hidden, memory), hidden

        size = w["weight_hh_l0"].shape[1]
        start = (np.zeros((x.shape[1], size), np.float32),) * 2
        return self.scan(cell, start, self.linear(x, w["weight_ih_l0"], w["bias_ih_l0"]))[1]

    def scan(self, f, state, xs):
        outputs = []
        for time in range(len(xs)):
            state, output = f(state, xs[time])
            outputs.append(output)
        return state, self.xp.stack(outputs)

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
        self.grad, self.scan = jax.grad, jax.lax.scan
        self.compiled = partial(jax.jit, donate_argnums=0)

    def conv(self, x, weight, bias):
        return self.lax.conv(x, weight, (1, 1), "SAME") + bias[:, None, None]


class Autograd(LikeNumPy):
    def __init__(self, sparse=False):
        import autograd
        from autograd.scipy.special import erf

        self.xp, self.erf, self.value_and_grad = autograd.numpy, erf, autograd.value_and_grad
        self.grad = autograd.grad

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
    "minigrad compiled fast": (MinigradCompiled, "numba"),
    "minigrad compiled": (MinigradCompiled, "minigrad"),
    "minigrad fast": (Minigrad, "numba"),
    "minigrad": (Minigrad, "minigrad"),
    "torch.compile": (TorchCompile, "torch"),
    "JAX": (Jax, "jax"),
    "autograd": (Autograd, "autograd"),
    "MyGrad": (MyGrad, "mygrad"),
}
