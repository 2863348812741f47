"""minigrad: a small deep-learning framework on NumPy, with a tape that you can read."""

from importlib import import_module as _import_module
from threading import RLock as _RLock

from minigrad.autodiff.variable import Variable
from minigrad.kernels import allocator as _allocator
from minigrad.ops import index as _index

# Everything but Variable is loaded at first use, to keep `import minigrad` quick. The ops are
# listed in ops/index.py, and all the types in __init__.pyi; both are generated.
_HOMES = {
    "aliases": "bmm cat chunk complex64 complex128 double flatten float16 float32 float64 int32 "
    "int64 long manual_seed mm unsqueeze",
    "check.anomaly": "detect_anomaly",
    "check.gradcheck": "gradcheck",
    "check.report": "GradcheckError",
    "checkpoint": "load save",
    "compiler.compiled": "compile",
    "compiler.source": "to_source",
    "core.errors": "GradientWarning",
    "core.op": "Op",
    "core.random": "get_rng_state seed set_rng_state",
    "core.state": "enable_grad no_grad",
    "core.trees": "tree_map",
    "kernels.threads": "set_num_threads",
    "making": "arange bernoulli eye from_numpy full full_like linspace multinomial ones ones_like "
    "rand rand_like randint randn randn_like randperm tensor zeros zeros_like",
    "nn.functional_call": "functional_call",
    "show.tape": "Tape",
    "transforms.derivatives": "grad hessian hvp jacobian jvp value_and_grad vjp",
    "transforms.flat": "ravel_tree",
    "transforms.gradients": "gradients",
    "transforms.recompute": "recompute",
    "transforms.vmap": "vmap",
}
_SUBPACKAGES = ("data", "nn", "optim")
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}
_HOME_OF |= {name: f"ops.{home}" for name, home in _index.HOME_OF.items()}
_loading = _RLock()  # or two threads can each find the other's module half-imported

__all__ = ["Variable"]
__all__ += sorted([*_HOME_OF, *_SUBPACKAGES])


def __getattr__(name: str) -> object:
    if name not in _HOME_OF and name not in _SUBPACKAGES:
        raise AttributeError(f"module 'minigrad' has no attribute {name!r}")
    with _loading:
        module = _import_module(f"minigrad.{_HOME_OF.get(name, name)}")
    globals()[name] = module if name in _SUBPACKAGES else getattr(module, name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__


_allocator.keep_freed_memory()
