"""Writing LLVM's language: typed values with operators, loops, and strided memory."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minigrad.compiler.native.tensors import BOOL, INDEX, Tensor
from minigrad.kernels.types import DType

_FLOAT_TESTS = {"lt": "olt", "le": "ole", "gt": "ogt", "ge": "oge", "eq": "oeq", "ne": "une"}
_BYTE = np.dtype(np.uint8)


def type_of(dtype: DType, lanes: int = 0) -> str:
    """LLVM's name for one such number, or for a vector of `lanes`."""
    name = {"f": "float", "d": "double", "?": "i1"}.get(dtype.char) or f"i{8 * dtype.itemsize}"
    return f"<{lanes} x {name}>" if lanes else name


def _binary(op: str, reflected: bool = False) -> Any:
    def method(self: Register, other: Any) -> Register:
        x, y = (self.like(other), self) if reflected else (self, self.like(other))
        prefix = "f" if self.dtype.kind == "f" else "s" * (op == "div")
        return self.emit(f"{prefix}{op} {x}, {y.name}")

    return method


def _comparison(op: str) -> Any:
    def method(self: Register, other: Any) -> Register:
        sign = "" if op in ("eq", "ne") else "s" if self.dtype.kind == "i" else "u"
        test = f"fcmp {_FLOAT_TESTS[op]}" if self.dtype.kind == "f" else f"icmp {sign}{op}"
        return self.emit(f"{test} {self}, {self.like(other).name}", BOOL)

    return method


class Register:
    """A number, or a vector of `lanes` of them. Arithmetic rounds as NumPy's does."""

    __array_ufunc__ = None

    def __init__(self, code: Function, name: str, dtype: DType, lanes: int = 0) -> None:
        self.code, self.name, self.dtype, self.lanes = code, name, dtype, lanes
        self.type = type_of(dtype, lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def emit(self, instruction: str, dtype: DType | None = None) -> Register:
        return self.code.value(instruction, dtype or self.dtype, self.lanes)

    def like(self, value: Any) -> Register:
        """`value`, as a constant of this type if it is a number."""
        is_register = isinstance(value, Register)
        return value if is_register else self.code.constant(value, self.dtype, self.lanes)

    def call(self, intrinsic: str, *others: Any) -> Register:
        return self.code.intrinsic(intrinsic, self.lanes, [self, *map(self.like, others)])

    def times_plus(self, factor: Any, term: Any) -> Register:
        """In one instruction, where the CPU has it."""
        return self.call("fmuladd", factor, term)

    def choose(self, yes: Any, no: Any) -> Register:
        model = yes if isinstance(yes, Register) else no
        return model.emit(f"select {self}, {model.like(yes)}, {model.like(no)}")

    def reinterpret(self, dtype: Any) -> Register:
        return self.emit(
            f"bitcast {self} to {type_of(np.dtype(dtype), self.lanes)}", np.dtype(dtype)
        )

    def astype(self, dtype: DType) -> Register:
        target, sign = type_of(dtype, self.lanes), "s" if self.dtype.kind == "i" else "u"
        if dtype == BOOL and self.dtype != BOOL:
            return self != 0
        if target == self.type:
            return Register(self.code, self.name, dtype, self.lanes)
        grows = dtype.itemsize > self.dtype.itemsize or self.dtype == BOOL
        if self.dtype.kind == "f":
            how = "fpext" if grows else "fptrunc"
        elif dtype.kind == "f":
            how = f"{sign}itofp"
        else:
            how = {"s": "sext", "u": "zext"}[sign] if grows else "trunc"
        return self.emit(f"{how} {self} to {target}", dtype)

    def shuffled(self, other: Register, picks: Sequence[int]) -> Register:
        """The lanes at `picks`, among this one's and then the other's."""
        mask = f"<{len(picks)} x i32> <{', '.join(f'i32 {pick}' for pick in picks)}>"
        return self.code.value(f"shufflevector {self}, {other}, {mask}", self.dtype, len(picks))

    def lane(self, number: int) -> Register:
        return self.code.value(f"extractelement {self}, i32 {number}", self.dtype)

    def __neg__(self) -> Register:
        return self.emit(f"fneg {self}")

    def __abs__(self) -> Register:
        return self.call("fabs")

    __add__, __radd__, __sub__, __rsub__ = (
        _binary(op, r) for op in ("add", "sub") for r in (False, True)
    )
    __mul__, __rmul__ = _binary("mul"), _binary("mul", True)
    __truediv__, __rtruediv__ = _binary("div"), _binary("div", True)
    __and__, __or__, __xor__ = map(_binary, ("and", "or", "xor"))
    __lshift__, __rshift__, __mod__ = map(_binary, ("shl", "ashr", "urem"))
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = map(_comparison, _FLOAT_TESTS)
    __hash__ = object.__hash__


class Function:
    """A kernel: `void (pointers, first task, end)`. Its text does not depend on where data lies."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.declarations: set[str] = set()
        self.tensors: list[Tensor] = []  # whose addresses it is given, after that of the flag
        self.tasks, self.work = 1, 0  # how far it can be shared out, and about how many cycles
        self.first, self.end = (Register(self, name, INDEX) for name in ("%first", "%end"))
        self._entry = ["%flag = load ptr, ptr %pointers"]
        self._pointers: dict[Any, str] = {}
        self._block, self._count = "entry", 0

    @property
    def text(self) -> str:
        """The parameters and the body."""
        body = "\n".join(["entry:", *self._entry, *self.lines, "ret void"])
        return f"(ptr %pointers, i64 %first, i64 %end) #0 {{\n{body}\n}}\n"

    def fresh(self) -> str:
        self._count += 1
        return f"n{self._count}"

    def value(self, instruction: str, dtype: DType, lanes: int = 0) -> Register:
        self.lines.append(f"%{(name := self.fresh())} = {instruction}")
        return Register(self, f"%{name}", dtype, lanes)

    def constant(self, number: Any, dtype: DType, lanes: int = 0) -> Register:
        if dtype.kind == "f":
            text = f"0x{struct.pack('>d', dtype.type(number)).hex()}"
        else:
            text = str(int(number))
        return Register(self, f"splat ({type_of(dtype)} {text})" if lanes else text, dtype, lanes)

    def intrinsic(self, name: str, lanes: int, args: list[Register]) -> Register:
        last = args[-1]
        suffix = f"v{last.lanes}" * bool(last.lanes)
        suffix += f"f{8 * last.dtype.itemsize}" if last.dtype.kind == "f" else type_of(last.dtype)
        head = f"{type_of(last.dtype, lanes)} @llvm.{name}.{suffix}"
        self.declarations.add(f"declare {head}({', '.join(arg.type for arg in args)})")
        any_order = "reassoc " * (name == "vector.reduce.fadd")
        return self.value(f"call {any_order}{head}({', '.join(map(str, args))})", last.dtype, lanes)

    # Control

    def _start(self, block: str) -> None:
        self.lines.append(f"{block}:")
        self._block = block

    def loop(
        self, first: Any, end: Any, body: Callable[..., Any], carried: Sequence[Register] = ()
    ) -> list[Register]:
        """`body(i, *carried)` for each i from `first` to `end`. It returns what to carry on."""
        first, end = self.first.like(first), self.first.like(end)
        top, done, before = self.fresh(), self.fresh(), self._block
        self.lines.append(f"br {first < end}, label %{top}, label %{done}")
        self._start(top)
        place, starts = len(self.lines), [first, *carried]
        inside = [self.value("", start.dtype, start.lanes) for start in starts]
        results = body(*inside) or ()
        nexts = [inside[0] + 1, *results]
        self.lines.append(f"br {nexts[0] < end}, label %{top}, label %{done}")
        merges = [
            f"phi {start.type} [{start.name}, %{before}], [{new.name}, %{self._block}]"
            for start, new in zip(starts, nexts, strict=True)
        ]
        for number, merge in enumerate(merges):
            self.lines[place + number] += merge
        self._start(done)
        return [self.value(m, c.dtype, c.lanes) for m, c in zip(merges[1:], carried, strict=True)]

    def branch(self, condition: Register, yes: Callable[[], Any], no: Any = None) -> list[Register]:
        """Run `yes` or `no`. If there are both, they may return lists of registers."""
        blocks, done = (self.fresh(), self.fresh()), self.fresh()
        ends: list[Any] = []
        self.lines.append(f"br {condition}, label %{blocks[0]}, label %{blocks[1]}")
        for block, side in zip(blocks, (yes, no or list), strict=True):
            self._start(block)
            ends.append((side() or [], self._block))
            self.lines.append(f"br label %{done}")
        self._start(done)
        (xs, left), (ys, right) = ends
        return [
            self.value(f"phi {x.type} [{x.name}, %{left}], [{y.name}, %{right}]", x.dtype, x.lanes)
            for x, y in zip(xs, ys, strict=True)
        ]

    # Memory

    def pointer(self, tensor: Tensor) -> Pointer:
        """Where `tensor` starts."""
        key = tensor.buffer, tensor.offset, tensor.step
        if key not in self._pointers:
            self.tensors.append(tensor)
            name = self._pointers[key] = f"%p{len(self.tensors)}"
            self._entry.append(
                f"{name}.at = getelementptr ptr, ptr %pointers, i64 {len(self.tensors)}"
            )
            self._entry.append(f"{name} = load ptr, ptr {name}.at")
        return Pointer(self, self._pointers[key], tensor.dtype)

    def scratch(self, size: int, dtype: DType) -> Pointer:
        """Room on the stack."""
        self._entry.append(
            f"%{(name := self.fresh())} = alloca {type_of(dtype)}, i64 {size}, align 64"
        )
        return Pointer(self, f"%{name}", dtype)


class Pointer:
    """The address of an element. A bool is a byte in memory, and a bit in a register."""

    def __init__(self, code: Function, name: str, dtype: DType) -> None:
        self.code, self.name, self.dtype = code, name, dtype
        self._stored = _BYTE if dtype == BOOL else dtype

    def at(self, *steps: tuple[Any, int]) -> Pointer:
        """Moved on by each (index, stride)."""
        name = self.name
        for index, stride in steps:
            if stride and (isinstance(index, Register) or index):
                shift = self.code.first.like(index if stride == 1 else index * stride)
                move = f"getelementptr inbounds {type_of(self._stored)}, ptr {name}, {shift}"
                name = self.code.value(move, INDEX).name
        return Pointer(self.code, name, self.dtype)

    def load(self, lanes: int = 0, stride: int = 1) -> Register:
        """One element, or a vector of elements `stride` apart."""
        if lanes and stride != 1:
            items = [self.at((lane, stride)).load() for lane in range(lanes if stride else 1)]
            vector = vector_of(items)
            return vector if stride else vector.shuffled(vector, [0] * lanes)
        load = f"load {type_of(self._stored, lanes)}, ptr {self.name}, align {self.dtype.itemsize}"
        return self.code.value(load, self._stored, lanes).astype(self.dtype)

    def prefetch(self) -> None:
        """Start fetching this cache line."""
        self.code.declarations.add("declare void @llvm.prefetch.p0(ptr, i32, i32, i32)")
        self.code.lines.append(f"call void @llvm.prefetch.p0(ptr {self.name}, i32 0, i32 3, i32 1)")

    def store(self, value: Register, stride: int = 1) -> None:
        """The other way."""
        if value.lanes and stride != 1:
            for lane in range(value.lanes):
                self.at((lane, stride)).store(value.lane(lane))
        else:
            stored, size = value.astype(self._stored), self.dtype.itemsize
            self.code.lines.append(f"store {stored}, ptr {self.name}, align {size}")


def vector_of(items: Sequence[Register]) -> Register:
    """A vector of these numbers."""
    vector = Register(items[0].code, "poison", items[0].dtype, len(items))
    for lane, item in enumerate(items):
        vector = vector.emit(f"insertelement {vector}, {item}, i32 {lane}")
    return vector
