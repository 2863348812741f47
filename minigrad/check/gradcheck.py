"""gradcheck: is the gradient right, and if not, whose fault is it?"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from minigrad.check import doubts, libraries, outside, verdicts
from minigrad.check.arguments import make_subject
from minigrad.check.report import GradcheckError, GradcheckReport
from minigrad.check.subject import Run, Subject
from minigrad.core.dtypes import FLOAT32, FLOAT64, USUAL
from minigrad.core.errors import RuleError, warn
from minigrad.core.trees import leaves, unspent
from minigrad.core.undo import Attributes
from minigrad.kernels.types import DType


def gradcheck(
    f: Callable[..., Any],
    *inputs: Any,
    params: Any = (),
    order: int = 1,
    raise_on_failure: bool = True,
    gradient: Callable[..., Any] | bool | None = None,
    backward: Callable[..., Any] | None = None,
    dtype: Any = None,
) -> GradcheckReport:
    """Check the derivatives of `f(*inputs)` against finite differences, up to `order` 1 or 2.

    They are minigrad's; or PyTorch's or JAX's, if the inputs are their arrays; or
    `gradient(*inputs)`; or with `gradient=True` the second thing that `f` returns; or
    `backward(dout, cache)`, where `f` returns `(out, cache)`.

    Every float input but an untracked Variable is checked, and all of `params`, which may be a
    model. The check works in float64 or `dtype`, holds random draws still, and leaves everything
    as it found it.

    >>> mg.gradcheck(lambda x: (x**3).sum(), np.array([0.7, 1.3]), gradient=lambda x: 3 * x**2)
    gradcheck passed: first derivatives agree for 2 elements
    """
    __tracebackhide__ = True  # pytest then shows the caller's line, and the verdict
    if order not in (1, 2):
        raise ValueError(f"gradcheck: order must be 1 or 2, not {order!r}")
    if dtype is not None and (dtype := _as_dtype(dtype)) not in USUAL:
        raise TypeError(f"gradcheck: dtype must be float32 or float64, not {dtype}")
    attributes = Attributes()
    make = _maker(
        f,
        inputs,
        unspent(params, "gradcheck"),
        None if gradient is False else gradient,
        backward,
        order,
        attributes,
    )
    try:
        subject, first = _first_that_runs(make, inputs, dtype)
        report = verdicts.of(subject, first, 1, partial(make, dtype=subject.dtype))
        if report and order == 2:
            notes, report = report.notes, verdicts.of(subject, first, 2)
            report.notes = list(dict.fromkeys(notes + report.notes))
        report.notes += subject.notes
    except RuleError as error:
        report = verdicts.broken(error, doubts.float_names(f, inputs))
    finally:
        attributes.undo_repeated()  # only now, as a rule may read what `forward` set on a module
    if raise_on_failure and report.verdict == "failed":
        raise GradcheckError(report)
    if raise_on_failure and not report:  # or a caller who counts on the error would see a pass
        warn(str(report))
    return report


def _as_dtype(dtype: Any) -> DType:
    return np.dtype(str(dtype).removeprefix("torch.") if "torch." in str(dtype) else dtype)


def _maker(
    f: Any,
    inputs: Any,
    params: Any,
    gradient: Any,
    backward: Any,
    order: int,
    attributes: Attributes,
) -> Any:
    """A function from inputs and a dtype to the subject."""
    library = libraries.library_of(inputs, params)
    if gradient is None and backward is None:
        if library is not None:
            return partial(libraries.in_library, library, f, params=params)
        return partial(make_subject, f, params=params, attributes=attributes)
    if gradient is not None and backward is not None:
        raise ValueError("gradcheck: pass gradient or backward, not both")
    if not (gradient is True or callable(backward if gradient is None else gradient)):
        raise TypeError("gradcheck: gradient must be a function or True, and backward a function")
    if order == 2 or leaves(params):
        raise ValueError(
            "gradcheck: with gradient or backward, params and order=2 have no meaning. Pass "
            "parameters as inputs; to check a Hessian, pass the gradient as the function"
        )
    if library is not None:
        raise TypeError(
            "gradcheck: gradient and backward are given NumPy arrays, so pass those. To check "
            "PyTorch's or JAX's own backward, leave them out"
        )
    return partial(outside.by_hand, f, gradient=gradient, backward=backward)


def _first_that_runs(make: Any, inputs: Any, dtype: DType | None) -> tuple[Subject, Run]:
    """The subject in float64 if it runs so; and else as near to the user's own call as it must."""

    options: list[dict[str, Any]] = [{"dtype": dtype or FLOAT64}]
    if make.func is make_subject:
        options += [options[0] | {"settings": kept} for kept in doubts.settings_in(inputs)]
    is_narrow = any("float32" in str(getattr(x, "dtype", "")) for x in leaves(inputs))
    if dtype is None and (is_narrow or (make.func is libraries.in_library and not inputs)):
        options.append({"dtype": FLOAT32})
    errors = []
    for option in options:
        try:
            subject = make(inputs, **option)
            first = doubts.watched_run(subject)
        except Exception as error:
            errors.append(error)
            continue
        if option["dtype"] != (dtype or FLOAT64):
            subject.notes.append("the function refuses float64, so it was checked in float32")
        _check_repeatable(subject, first)
        if make.func is make_subject:
            subject.notes += doubts.notes_on(make, inputs, option, first)
        return subject, first
    if dtype is None and "float32" in str(errors[0]):
        errors[0].add_note("gradcheck works in float64, unless it is given dtype=np.float32")
    raise errors[0]


def _check_repeatable(subject: Subject, first: Run) -> None:
    values = first.values
    if not np.array_equal(values, subject.run(subject.point).values, equal_nan=True):
        subject.attributes.undo()  # a flag must go with what the first run set up
        raise RuntimeError(
            "gradcheck: two runs on the same inputs gave different results. Draw random numbers "
            "with minigrad or np.random's functions, or outside the function, and keep no "
            "count. If a model sets itself up on first use, call it once beforehand"
        )
    is_lost = values.size and not np.isfinite(values).any() and any(x.size for x in subject.point)
    if is_lost and all(np.isfinite(x).all() for x in subject.point):
        raise ValueError("gradcheck: the result is all NaN or inf; detect_anomaly() shows why")
