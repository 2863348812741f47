"""Complex gradients, against finite differences of each part, and against PyTorch."""

import numpy as np
import pytest

import minigrad as mg
from minigrad import optim
from tests.ops.checks import assert_close, expected, finite_differences, gradients, rows, weights

RANDOM = np.random.default_rng(0)
Z = RANDOM.normal(size=(3, 3)) + 1j * RANDOM.normal(size=(3, 3))


def assert_gradients_are_right(f, reference, inputs):
    g = weights(np.shape(reference(*inputs)))
    g = g + 1j * weights(g.shape, 1) if np.iscomplexobj(reference(*inputs)) else g

    def loss(*parts):
        pairs = zip(inputs, parts[::2], parts[1::2], strict=True)
        given = [re + 1j * im if np.iscomplexobj(x) else re for x, re, im in pairs]
        return (reference(*map(np.asarray, given)) * g.conj()).real.sum()

    slopes = finite_differences(loss, [part for x in inputs for part in (x.real, x.imag)])
    variables = [mg.Variable(x, requires_grad=True) for x in inputs]
    f(*variables).backward(g)
    for x, re, im in zip(variables, slopes[::2], slopes[1::2], strict=True):
        assert_close(0 * re if x.grad is None else x.grad, re + 1j * im, 1e-5, 1e-6)


@rows(lambda row: row.differentiable and row.every_dtype and "c" in row.accepts)
def test_every_op_that_takes_complex_values(row):
    sample = row.samples[0]
    f, inputs = row.bind(sample)
    inputs = [np.asarray(x + 0.25j * np.flip(x)) for x in inputs]
    assert_gradients_are_right(f, lambda *x: expected(row, sample, x)[row.output], inputs)


fourier_rows = rows(lambda row: "fft" in row.name, complex_too=True)


def on_a_signal(row, sample):
    f, (x,) = row.bind(sample)
    return f, x if row.name.startswith("rfft") else x + 0.5j * np.flip(x)


@fourier_rows
def test_fourier_transforms_under_every_transform(row):
    for sample in row.samples:
        f, x = on_a_signal(row, sample)

        def reference(x, sample=sample):
            return expected(row, sample, [x])[0]

        assert_close(f(x), reference(x))
        assert_gradients_are_right(f, reference, [x])
        assert mg.gradcheck(lambda x, f=f: abs(f(x)) ** 2, x, order=2)
        assert_close(mg.vmap(f)(np.stack([x, 2 * x]))[1], reference(2 * x))
        assert_close(mg.jvp(f, (x,), (3 * x,))[1], reference(3 * x))


@fourier_rows
def test_fourier_transforms_compiled(row):
    for sample in row.samples:
        f, x = on_a_signal(row, sample)
        compiled = mg.compile(mg.grad(lambda x, f=f: (abs(f(x)) ** 2).sum()))
        for point in (x, 2 * x):
            assert_close(compiled(point), compiled.__wrapped__(point))
        assert compiled.replays == 1


FUNCTIONS = {
    "parts": lambda xp, z: z.real * z.imag + xp.angle(z),
    "conj": lambda xp, z: xp.conj(z) * z * z,
    "abs": lambda xp, z: abs(z) ** 3,
    "slogdet": lambda xp, z: xp.linalg.slogdet(z)[0] * xp.linalg.slogdet(z)[1],
    "cholesky": lambda xp, z: xp.linalg.cholesky(z @ xp.conj(z).T),
    "solve": lambda xp, z: xp.linalg.solve(z, z.T),
    "norm": lambda xp, z: xp.linalg.norm(z),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_with_no_complex_derivative(name, torch):
    def loss(z, xp=np):
        return (abs(FUNCTIONS[name](xp, z) + 1) ** 2).sum()

    theirs = torch.tensor(Z, requires_grad=True)
    loss(theirs, torch).backward()
    desired = theirs.grad.resolve_conj().numpy()
    assert_close(mg.grad(loss)(Z), desired, 1e-9)
    assert_close(mg.jvp(loss, (Z,), (Z.T,))[1], np.vdot(desired, Z.T).real, 1e-9)
    assert mg.gradcheck(loss, Z, order=2)


def test_a_real_input_gets_a_real_gradient():
    (found,) = gradients(lambda x: (mg.exp(1j * x) * (1 + 2j)).real, np.array([0.5]))
    assert found.dtype == np.float64
    assert_close(found, [-np.sin(0.5) - 2 * np.cos(0.5)])


def test_gradcheck_blames_a_wrong_complex_rule():
    square = mg.Op(lambda z: z * z)
    square.backward(z=lambda g, z: g * 2 * z)
    assert mg.gradcheck(square, Z)
    square.backward(z=lambda g, z: g * 2 * z.conj())
    assert not mg.gradcheck(square, Z, raise_on_failure=False)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW", "RMSprop", "Adagrad"])
def test_optimizers_move_complex_weights_as_pytorchs_do(name, compiled, torch):
    ours, theirs = mg.Variable(Z, requires_grad=True), torch.tensor(Z, requires_grad=True)
    for z, library in ((ours, optim), (theirs, torch.optim)):
        optimizer = getattr(library, name)([z], lr=0.05)

        def step(z=z, optimizer=optimizer):
            optimizer.zero_grad()
            (abs(z @ z - 1j) ** 2).mean().backward()
            optimizer.step()

        step = mg.compile(step) if compiled and z is ours else step
        for _ in range(5):
            step()
            optimizer.load_state_dict(optimizer.state_dict())
    assert_close(ours, theirs.detach().numpy(), 1e-9)
