"""Each row of docs/pytorch.md, run in both libraries."""

import re
import warnings
from pathlib import Path

import numpy as np
import pytest

import minigrad as mg

PAGE = (Path(__file__).parent.parent / "docs/pytorch.md").read_text("utf-8")
ROWS = [line[2:-2].split(" | ") for line in PAGE.splitlines() if line.startswith("| ")]
ROWS = [row for row in ROWS if row[0] not in ("PyTorch", "Case")]


@pytest.mark.parametrize(("theirs", "ours"), [row for row in ROWS if len(row) == 2])
def test_spellings(theirs, ours, torch):
    values, found = np.random.default_rng(0).normal(size=(3, 4)), []
    for t, cell in ((torch, theirs), (mg, ours)):
        names = {"x": t.tensor(values, requires_grad=True), "index": t.tensor([2, 0])}
        found.append(eval(cell.split("`")[1], {"torch": t, "mg": t, "np": np, **names}).tolist())
    np.testing.assert_allclose(*found, 1e-9)


# What the programs below may use. `t` is the library.
PRELUDE = """
nn, F, optim, nan, inf = t.nn, t.nn.functional, t.optim, float("nan"), float("inf")
def v(*values): return t.tensor(values, dtype=t.float32, requires_grad=True)
def slope(f, x): f(x).sum().backward(); return x.grad.tolist()
def P(*values): return nn.Parameter(t.tensor(values, dtype=t.float32))
def holding(**members):
    m = nn.Module()
    for name, member in members.items(): setattr(m, name, member)
    return m
def failing(f, *args):
    try: f(*args)
    except (RuntimeError, ValueError, KeyError): pass
def attend(**options): return nn.MultiheadAttention(1, 1)(*[t.ones(2, 1)] * 3, **options)
def sgd(*params, **options):
    for p in params: p.sum().backward()
    return optim.SGD(params, 1, **options)
"""
ERROR, WARNING, ANY = "an error", "a warning", object()
# By the start of a row: a program, and what its last expression gives in PyTorch and in minigrad.
CASES = {
    "`where(x": ("slope(lambda x: t.where(x > 0, t.sqrt(x), 0), v(-1))[0] == 0", False, True),
    "a row of all": ("t.softmax(v(-inf), 0).item() == 0", False, True),
    "`max` or": ("slope(lambda x: x.max(0)[0] if theirs else x.max(0), v(1, 1))[1]", 0, 0.5),
    "repeated indices": (
        "x = v(1, 2); y = t.zeros(1); y[t.tensor([0, 0])] = x; slope(lambda _: y, x)",
        [1, 1],
        [0, 1],
    ),
    "ties in": ("t.topk(t.zeros(40), 3)[1].tolist()", ANY, [0, 1, 2]),
    "NaN in": ("len(t.unique(t.tensor([nan, nan])))", 2, 1),
    "a negative index": ("t.gather(v(1, 2), 0, t.tensor([-1])).item()", ERROR, 2),
    "`gather` or": ("t.gather(t.ones(2, 2), 1, t.tensor([[0]])).item()", 1, ERROR),
    "a value or index": ("x = v(1); y = x * x; x.data[0] = 5; slope(lambda _: y, x)", [10], [2]),
    "assigning to": ("x = t.zeros(1, 2); x[0][1] = 1; x.sum().item()", 1, ERROR),
    "`detach()`": ("x = t.zeros(1); y = x.detach(); x[0] = 1; y.item()", 1, 0),
    "`x += y`": ("x = v(1); x += 1; x.item()", ERROR, 2),
    "float32 `@`": ("(v(1) @ v(1).double()).dtype == t.float64", ERROR, True),
    "integers in": ("t.sqrt(t.tensor([4])).dtype == t.float64", False, True),
    "gradients under": (
        "x = t.ones(1, dtype=t.float16, requires_grad=True); "
        "slope(lambda x: t.cat([x * 1 for _ in range(2100)]), x)",
        [2048],
        [2100],
    ),
    "float32 times": ("(v(1) * t.tensor([1])).dtype == t.float64", False, True),
    "the method": ("t.zeros(1, 2).softmax().tolist()", ERROR, [[0.5, 0.5]]),
    "`solve`": ("getattr(t, 'linalg', t).solve(t.stack([t.eye(2)] * 2), t.eye(2)).dim()", 2, 3),
    "`squeeze`": ("v(1, 2).squeeze(0).dim()", 1, ERROR),
    "`from_numpy`": ("a = np.zeros(1); x = t.from_numpy(a); a[0] = 1; x.item()", 1, 0),
    "a gradient through": (
        "f = getattr(t, 'linalg', t).eigh; "
        "bool(np.isfinite(slope(lambda a: f(a)[1], v([1, 0], [0, 1]))).all())",
        False,
        WARNING,
    ),
    "a decomposition": ("getattr(t, 'linalg', t).svdvals(t.eye(1) * 1j).item()", 1, ERROR),
    "a wrong shape": (
        "try: v(1, 2) + v(1, 2, 3)\nexcept Exception as e: kind = type(e)\n; kind",
        RuntimeError,
        ValueError,
    ),
    "no `super": ("m = nn.Module.__new__(nn.Module); m.w = P(1); len([*m.parameters()])", ERROR, 1),
    "layers in a": ("len([*holding(layers=[nn.Linear(1, 1)]).parameters()])", 0, 2),
    "a tracked tensor": ("len([*holding(w=v(1)).parameters()])", 0, ERROR),
    "float64 or": ("nn.Linear(1, 1)(v(1).double()).dtype == t.float64", ERROR, True),
    "`state_dict()`": ("m = holding(w=P(1)); m.state_dict()['w'][0] = 2; m.w.item()", 2, 1),
    "a `load_state": (
        "m = holding(a=P(1), b=P(1)); failing(m.load_state_dict, {'a': t.zeros(1)}); m.a.item()",
        0,
        1,
    ),
    "loading tied": (
        "p = P(1); holding(a=p, b=p).load_state_dict({'a': t.zeros(1)}); p.item()",
        ERROR,
        0,
    ),
    "`p.data": ("p = P(1); p.data = t.zeros(2); len(p)", 2, ERROR),
    "embedding gradients": (
        "e = nn.Embedding(2, 1, sparse=True); e(t.tensor([1])).sum().backward(); "
        "getattr(e.weight.grad, 'is_sparse', False)",
        True,
        False,
    ),
    "a masked NaN": (
        "x = t.ones(2, 1); mask = t.tensor([[True, False]] * 2); "
        "F.scaled_dot_product_attention(x, x, v([1], [nan]), mask).sum().item() == 2",
        False,
        True,
    ),
    "pooling with": ("F.max_pool2d(t.ones(1, 5, 5), 3, 5, 2, 2).item()", ERROR, 1),
    "`EmbeddingBag": (
        "e = nn.EmbeddingBag(2, 1, mode='max'); nn.init.ones_(e.weight); "
        "slope(lambda _: e(t.tensor([[0, 1]])), e.weight)",
        [[1], [0]],
        [[0.5], [0.5]],
    ),
    "`MultiheadAttention` with": ("attend(is_causal=True)[1][0].tolist()", ERROR, [1, 0]),
    "`MultiheadAttention` when": ("attend(attn_mask=t.ones(2, 2) > 0)[1].sum().item() == 0", 0, 1),
    "`dropout` in": ("nn.RNN(1, 1, dropout=0.5)", WARNING, ERROR),
    "a layer with": ("x = t.full((1,), -1.0); nn.ReLU(inplace=True)(x); x.item()", 0, -1),
    "`Softmax()`": ("nn.Softmax()(t.ones(1, 1, 1))", WARNING, ERROR),
    "a loss of": ("F.mse_loss(t.ones(2, 1), t.ones(2))", WARNING, ERROR),
    "`cross_entropy`": ("F.cross_entropy(v([0, -inf]), v([1, 0])).item() == 0", False, True),
    "a parameter listed": (
        "p = P(0); p.sum().backward(); ignore(); optim.SGD([p, p], 1).step(); p.item()",
        -2,
        -1,
    ),
    "a forgotten": ("optim.SGD([P(0)], 1).step()", None, WARNING),
    "a frozen": (
        "p = P(0); o = sgd(p, P(0)); p.requires_grad = False; o.step(); p.item()",
        -1,
        0,
    ),
    "`LambdaLR`": (
        "o = sgd(P(0)); s = optim.lr_scheduler; both = s.StepLR(o, 1, 0.5), s.LambdaLR(o, bool); "
        "o.step(); [one.step() for one in both]; o.param_groups[0]['lr']",
        1,
        0.5,
    ),
    "state for": (
        "p = nn.Parameter(t.ones(1, dtype=t.float16)); o = sgd(p, momentum=0.9); o.step(); "
        "o.state[p]['momentum_buffer'].dtype == t.float32",
        False,
        True,
    ),
    "`Adam` on": ("p = P(0); p.sum().backward(); optim.SparseAdam([p]).step()", ERROR, None),
    "`nn.utils.clip": ("p = P(0); sgd(p); type(nn.utils.clip_grad_norm_([p], 1)) is float", 0, 1),
    "`save`": ("t.save({'w': t.ones(1)}, path); path.read_bytes()[8:9] == b'{'", False, True),
}


def outcome(program, **names):
    names |= {"np": np, "ignore": lambda: warnings.simplefilter("ignore")}
    *statements, last = re.split(r"; ", program)
    exec(PRELUDE, names)
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        try:
            exec("\n".join(statements), names)
            found = eval(last, names)
        except (RuntimeError, ValueError, TypeError, AttributeError, IndexError):
            return ERROR
    return WARNING if any(issubclass(w.category, UserWarning) for w in warned) else found


@pytest.mark.parametrize("case", [row[0] for row in ROWS if len(row) == 3])
def test_differences(case, torch, tmp_path):
    ((program, theirs, ours),) = [CASES[start] for start in CASES if case.startswith(start)]
    assert outcome(program, t=mg, theirs=False, path=tmp_path / "ours") == ours
    assert theirs in (ANY, outcome(program, t=torch, theirs=True, path=tmp_path / "theirs"))
