"""What all optimizers share: parameter groups, state, row-sparse steps and low precision."""

import copy
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, TypeAlias

import numpy as np

from minigrad.autodiff import inner_passes
from minigrad.autodiff.grad_slot import GradSlot, ZeroGradReminder
from minigrad.autodiff.missing_grad import only_floats
from minigrad.autodiff.unrecorded import check_constant
from minigrad.autodiff.variable import Variable
from minigrad.core.dtypes import is_inexact, working_dtype
from minigrad.core.errors import warn
from minigrad.core.frames import as_callback
from minigrad.core.layers import capturing, first_hook
from minigrad.core.op import Op
from minigrad.core.state import enable_grad, scope
from minigrad.core.trees import unspent
from minigrad.core.undo import about_to_change
from minigrad.ops.updates import State

Params: TypeAlias = Iterable[Variable] | Iterable[dict[str, Any]]
Group: TypeAlias = dict[str, Any]

_LABELS = {"params", "name", "initial_lr"}  # what a group may hold besides options


class Optimizer:
    """The base class. A subclass names the op that updates one parameter."""

    _update: ClassVar[Op]
    _schedule_shares: Mapping[object, Any] = {}  # each schedule's part in the rates; never changed

    def __init__(self, params: Params, **defaults: Any) -> None:
        self.defaults = self._checked(defaults)
        self.param_groups: list[Group] = []
        self.state: dict[Variable, State] = {}
        self._reminder = ZeroGradReminder()
        given = self._listed(params)
        if not given:
            raise ValueError(f"{self._name}: there are no parameters to optimize")
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self).get("defaults", ()) and type(self).__module__.startswith("minigrad."):
            warn(
                f"{self._name} does not read its attribute {name!r}. Set group[{name!r}] for each "
                "group in param_groups"
            )
        super().__setattr__(name, value)

    def add_param_group(self, param_group: Group) -> None:
        """Add `{"params": ..., option: value, ...}`. A parameter listed twice counts once."""
        if not isinstance(param_group, dict) or "params" not in param_group:
            raise TypeError(f"{self._name}: a parameter group is a dict with the key 'params'")
        self._check_keys(param_group)
        given = param_group["params"]
        given = unspent(given, self._name)
        params = [given] if isinstance(given, Variable) else self._listed(given)
        taken = set(self._parameters())
        for param in params:
            if not isinstance(param, Variable):
                found = type(param).__name__
                raise TypeError(f"{self._name}: a parameter must be a float Variable, not {found}")
            if not is_inexact(param.dtype):
                raise TypeError(
                    f"{self._name}: a parameter must be a float Variable. {only_floats(param)}"
                )
            if not param.is_leaf:
                raise ValueError(
                    f"{self._name}: the result of an op cannot be optimized. Make the weight a "
                    "leaf, with the arithmetic inside: mg.Variable(0.01 * values)"
                )
            if param in taken:
                raise ValueError(f"{self._name}: a parameter is in more than one group")
        group = self._checked(self.defaults | param_group)
        self.param_groups.append(group | {"params": list(dict.fromkeys(params))})

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget the gradients, so that the next `backward` starts afresh."""
        for param in self._parameters():
            slot = param._slot
            if slot and (set_to_none or slot.value is not None):
                slot.set(None if set_to_none else np.zeros(param.shape, param.dtype), "zero_grad")

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient. `.grad` itself is left as it is.

        `closure`, if given, is called first to compute the gradients, and its result is returned.
        """
        loss = None
        if closure is not None:
            with enable_grad():
                loss = as_callback(closure)
        if scope.get():
            self._check_in_a_transform()
        found = False
        for group in self.param_groups:
            for param in group["params"]:
                slot = param._slot
                # What a frozen weight has left from before must not move it.
                if slot and slot.value is not None and (param._tag or slot.origin == "user"):
                    found = found or slot.origin != "zero_grad" or bool(np.any(slot.value))
                    if slot.origin == "spent" and slot.used_by and not slot.used_by.given:
                        slot.used_by.give()
                    about_to_change(self.state, slot)
                    self._step_parameter(param, slot, group)
                    slot.used_by = self._reminder
        if not found:
            warn(
                f"{self._name}.step() found no gradient, so nothing is learned. Call backward() "
                "between zero_grad() and step(), and check that the optimizer was given this "
                "model's parameters, and that they are not all frozen"
            )
        return loss

    def state_dict(self) -> dict[str, Any]:
        """A copy of the state and the options, with parameters given by number, as in PyTorch."""
        number = {param: n for n, param in enumerate(self._parameters())}
        groups = [g | {"params": [number[p] for p in g["params"]]} for g in self.param_groups]
        state = {n: self.state[param] for param, n in number.items() if param in self.state}
        return copy.deepcopy({"state": state, "param_groups": groups})

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take on what `state_dict` returned. If it does not fit, nothing is changed."""
        if not isinstance(state_dict, dict) or state_dict.keys() != {"state", "param_groups"}:
            raise ValueError(f"{self._name}: expected a dict of 'state' and 'param_groups'")
        saved_groups = state_dict["param_groups"]
        sizes = [[len(g["params"]) for g in groups] for groups in (saved_groups, self.param_groups)]
        if sizes[0] != sizes[1]:
            raise ValueError(
                f"{self._name}: the saved groups hold {sizes[0]} parameters, and these {sizes[1]}"
            )
        # JSON turns the numbers into strings.
        saved_state = {str(number): entry for number, entry in state_dict["state"].items()}
        if strays := saved_state.keys() - {str(n) for g in saved_groups for n in g["params"]}:
            raise ValueError(f"{self._name}: the state {sorted(strays)} is for no parameter")
        groups, state = [], {}
        for saved, own in zip(saved_groups, self.param_groups, strict=True):
            self._check_keys(saved, required=self.defaults)
            groups.append(self._checked(saved) | {"params": own["params"]})
            for number, param in zip(saved["params"], own["params"], strict=True):
                if str(number) in saved_state:
                    state[param] = self._restored(number, param, saved_state[str(number)])
        about_to_change(vars(self))
        for own, group in zip(self.param_groups, groups, strict=True):
            own.clear()
            own.update(group)
        self.state = state

    # What a subclass fills in

    def _step_parameter(self, param: Variable, slot: GradSlot, group: Group) -> None:
        """Update one parameter and its state, but not its gradient."""
        first_hook().write(self._update, (param, slot.value, self._state_of(param), group))

    def _check_options(self, options: Group) -> None:
        """Refuse a combination of options."""

    # The shared machinery

    def _check_in_a_transform(self) -> None:
        """A step is not recorded, so a derivative that is running cannot pass through it."""
        for group in self.param_groups:
            check_constant(self._name, group | {"params": None})
            for param in group["params"]:
                inner_passes.note_read([param])

    def _state_of(self, param: Variable) -> State:
        if capturing():  # each replay looks it up, since `load_state_dict` may have replaced it
            return capturing().later(self._state_of, param)
        return self.state.get(param) or self.state.setdefault(param, {"step": 0})

    def _restored(self, number: int, param: Variable, saved: dict[str, Any]) -> dict[str, Any]:
        state: dict[str, Any] = {"step": 0}
        for name, value in saved.items():
            if name == "step":
                state[name] = int(value)
            elif np.shape(value) == param.shape + (2,) * (param.dtype.kind == "c"):
                state[name] = np.array(value, np.finfo(working_dtype(param.dtype)).dtype, order="C")
            else:
                raise ValueError(
                    f"{self._name}: the saved {name} of parameter {number} has shape "
                    f"{np.shape(value)}, and the parameter {param.shape}"
                )
        return state

    def _checked(self, options: Group) -> Group:
        """`options` with numbers as Python floats, which never widen an array."""
        check_constant(self._name, options | {"params": None})
        checked = dict(options)
        for name, value in options.items():
            if name == "betas":
                checked[name] = tuple(map(float, value))
                if len(value) != 2 or not all(0 <= beta < 1 for beta in value):
                    raise ValueError(f"{self._name}: betas must be two numbers in [0, 1): {value}")
            elif name not in _LABELS and not isinstance(value, bool):
                if isinstance(value, str) or np.ndim(value) or value is None:
                    raise TypeError(f"{self._name}: {name} must be a number, not {value!r}")
                checked[name] = float(value)
                if not 0 <= checked[name] < np.inf:
                    raise ValueError(f"{self._name}: {name} must be finite and >= 0, not {value}")
        self._check_options(checked)
        return checked

    def _check_keys(self, group: Group, required: Iterable[str] = ()) -> None:
        unknown = sorted(group.keys() - self.defaults.keys() - _LABELS)
        missing = sorted(set(required) - group.keys())
        if unknown or missing:
            problem = f"has no option {unknown}" if unknown else f"also needs {missing}"
            raise ValueError(f"{self._name} {problem}; its options are {', '.join(self.defaults)}")

    def _listed(self, params: Any) -> list[Any]:
        if isinstance(params, Variable | set | dict) or not isinstance(params, Iterable):
            raise TypeError(
                f"{self._name}: expected parameters in a fixed order, such as a list or "
                f"model.parameters(), not a {type(params).__name__}"
            )
        return list(params)

    def _parameters(self) -> list[Variable]:
        return [param for group in self.param_groups for param in group["params"]]

    @property
    def _name(self) -> str:
        return type(self).__name__

    def __repr__(self) -> str:
        groups = (
            ", ".join(f"{k}={len(v) if k == 'params' else v!r}" for k, v in group.items())
            for group in self.param_groups
        )
        return f"{self._name}({'; '.join(groups)})"
