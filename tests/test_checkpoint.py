import contextlib
import errno
import json
import os
import pickle
import signal
import struct
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import minigrad as mg
from minigrad import nn, optim

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX limits, links and modes")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.safetensors"


def exactly(value):
    """`value` in a form whose equality means the same types, order and bits."""
    if isinstance(value, dict):
        return [("dict", key, exactly(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return type(value), [exactly(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return isinstance(value, np.ndarray), value.dtype.name, value.shape, value.tobytes()
    return repr(value)


def file_of(header, data=b""):
    """A safetensors file, put together by hand."""
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


# Files in this format are in users' hands. Later releases must read them, so never edit this.
FORMAT_1 = file_of(
    {
        "__metadata__": {
            "minigrad.format": "1",
            "minigrad.state": """{"dict": [
                ["model", {"dict": [["0.weight", {"array": "model.0.weight"}]]}],
                [7, [null, true, 340282366920938463463374607431768211455, 0.1, "\\u00e9"]],
                ["betas", {"tuple": [0.9, {"float": "-inf"}]}],
                ["step", {"scalar": {"array": "step"}}],
                ["z", {"bytes": "z", "dtype": "complex128"}],
                ["half", {"array": "half"}]]}""",
        },
        "model.0.weight": {"dtype": "F32", "shape": [2, 2], "data_offsets": [0, 16]},
        "step": {"dtype": "I64", "shape": [], "data_offsets": [16, 24]},
        "z": {"dtype": "U8", "shape": [1, 16], "data_offsets": [24, 40]},
        "half": {"dtype": "BF16", "shape": [1], "data_offsets": [40, 42]},
    },
    struct.pack("<4fq2d", 1, 2, 3, 4, 5, 6, 7) + b"\xc0\x3f",
)
FORMAT_1_STATE = {
    "model": {"0.weight": np.float32([[1, 2], [3, 4]])},
    7: [None, True, 2**128 - 1, 0.1, "é"],
    "betas": (0.9, -np.inf),
    "step": np.int64(5),
    "z": np.array([6 + 7j]),
    "half": np.array([1.5], ml_dtypes.bfloat16),
}


def test_format_1_is_read(path):
    path.write_bytes(FORMAT_1)
    assert exactly(mg.load(path)) == exactly(FORMAT_1_STATE)


def test_format_1_is_written(path):
    def parts(content):
        metadata = json.loads(content[8 : 8 + struct.unpack_from("<Q", content)[0]])["__metadata__"]
        outline = json.loads(metadata["minigrad.state"])
        return metadata["minigrad.format"], outline, dict(safetensors.deserialize(content))

    mg.save(FORMAT_1_STATE, path)
    assert parts(path.read_bytes()) == parts(FORMAT_1)


def test_a_newer_format_is_refused(path):
    path.write_bytes(file_of({"__metadata__": {"minigrad.format": "2"}}))
    with pytest.raises(ValueError, match=r"format 2.*newer minigrad"):
        mg.load(path)


numbers = arrays.arrays(
    st.sampled_from(list("?bHiQefdFD")), arrays.array_shapes(min_dims=0, min_side=0, max_side=3)
)
keys = st.sampled_from(["", "a", "a.a", "0", 0, "__metadata__", "dict", "array", "é", "\ud800"])
states = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text('a\0é"') | numbers,
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(keys, inner),
    max_leaves=8,
)


@given(states)
def test_any_state_comes_back_exactly(tmp_path_factory, state):
    path = tmp_path_factory.getbasetemp() / "any.safetensors"
    mg.save(state, path)
    assert exactly(mg.load(path)) == exactly(state)


def test_arrays_whose_names_would_collide_stay_apart(path):
    state = {"a.0": np.array(1), "a": {0: np.array(2), "0": np.array(3)}, "__metadata__": np.eye(1)}
    mg.save(state, path)
    assert exactly(mg.load(path)) == exactly(state)


@pytest.mark.parametrize(
    "dtype", ["float32", "complex128", "bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e3m4"]
)
def test_every_layout_of_every_dtype(path, dtype):
    a = np.arange(6).reshape(2, 3).astype(dtype)
    state = [a, a.T, a[::-1, ::2], np.broadcast_to(a[0], (2, 3)), a[:0], a[1, 1, ...], a[1, 1]]
    mg.save(state, path)
    loaded = mg.load(path)
    assert exactly(loaded) == exactly(state)
    assert loaded[0].flags.writeable


def test_variables_and_big_endian_arrays_come_back_as_plain_arrays(path):
    mg.save([mg.Variable([[1.0, 2.0]]).T, np.array([1, 2], ">i4")], str(path))
    assert exactly(mg.load(path)) == exactly([np.array([[1.0], [2.0]]), np.int32([1, 2])])


def test_low_precision_loads_in_a_process_that_has_not_imported_ml_dtypes(path):
    path.write_bytes(FORMAT_1)
    code = "import sys, minigrad; print(minigrad.load(sys.argv[1])['half'])"
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True) == "[1.5]\n"


def test_low_precision_without_ml_dtypes_says_what_to_install(path, monkeypatch):
    path.write_bytes(FORMAT_1)
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with pytest.raises(ImportError, match="pip install ml_dtypes"):
        mg.load(path)


@pytest.mark.parametrize(
    "dtype", ["bool", "uint8", "int64", "float16", "float64", "bfloat16", "float8_e4m3fn"]
)
def test_flat_files_move_to_and_from_pytorch(torch, path, dtype):
    from safetensors.torch import load_file, save_file

    ours = np.array([[0, 1, 2], [3, 4, 6]]).astype(dtype)
    theirs = torch.tensor([[0, 1, 2], [3, 4, 6]]).to(getattr(torch, dtype))
    mg.save({"a.b": ours.T}, path)
    loaded = load_file(path)["a.b"]
    assert (loaded.dtype, loaded.tolist()) == (theirs.dtype, theirs.T.tolist())
    del loaded  # it maps the file
    save_file({"a.b": theirs, "c": theirs[1, 1].clone()}, path, {"format": "pt"})
    assert exactly(mg.load(path)) == exactly({"a.b": ours, "c": ours[1, 1, ...]})


def test_flat_files_are_plain_safetensors(path):
    state = {"layer.weight": np.eye(2)}
    mg.save(state, path)
    assert exactly(safetensors.numpy.load(path.read_bytes())) == exactly(state)
    safetensors.numpy.save_file(state, path)
    assert exactly(mg.load(path)) == exactly(state)


def outlined(text):
    return file_of({"__metadata__": {"minigrad.format": "1", "minigrad.state": text}})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (FORMAT_1[:5], "not a safetensors file"),
        (FORMAT_1[:50], "truncated"),
        (FORMAT_1[:-1], "truncated"),
        (FORMAT_1 + b"x", "damaged"),
        (b"name,value\nweight,1\n", "not a safetensors file"),
        (pickle.dumps({"a": 1}), "torch.save"),
        (b"PK\x03\x04" + bytes(40), "torch.save"),
        (outlined("{"), "damaged"),
        (outlined('{"array": "absent"}'), "damaged.*absent"),
        (outlined('{"call": "print"}'), "damaged.*unknown entry"),
    ],
    ids=range(11),
)
def test_a_bad_file_is_named_with_its_fault(path, content, message):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=rf"state\.safetensors.*{message}"):
        mg.load(path)


def looped():
    state = []
    state.append(state)
    return state


@pytest.mark.parametrize(
    ("state", "error", "message"),
    [
        ({"a": [nn.ReLU()]}, TypeError, r"state\['a'\]\[0\] is a ReLU; save its state_dict\(\)"),
        ({"a": {1}}, TypeError, "is a set"),
        ({(1, 2): 3}, TypeError, "keys must be"),
        ([np.array(["text"])], TypeError, "tolist"),
        ([np.ma.masked_equal([1, 2], 1)], TypeError, "MaskedArray"),
        (looped(), ValueError, "contains itself"),
    ],
    ids=range(6),
)
def test_what_cannot_be_saved_leaves_the_old_file(path, state, error, message):
    mg.save("old", path)
    with pytest.raises(error, match=message):
        mg.save(state, path)
    assert mg.load(path) == "old"


def test_bad_paths(tmp_path):
    with pytest.raises(TypeError, match=r"save\(state, path\)"):
        mg.save("model.safetensors", {})
    with pytest.raises(ValueError, match="folder"):
        mg.save({}, tmp_path)
    with pytest.raises(FileNotFoundError, match=r"absent.+model\.safetensors"):
        mg.save({}, tmp_path / "absent" / "model.safetensors")
    with pytest.raises(FileNotFoundError, match="absent"):
        mg.load(tmp_path / "absent")


def save_with_little_room(path, reaction):
    """Save 80 kB in a process whose files may not pass 4 kB, so the limit is met mid-write."""
    code = f"""
import resource, signal, sys, numpy
from minigrad import save
signal.signal(signal.SIGXFSZ, signal.{reaction})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
save(numpy.ones(10_000), sys.argv[1])
"""
    return subprocess.run([sys.executable, "-B", "-c", code, path], capture_output=True, text=True)


@posix
def test_a_process_killed_midway_leaves_the_old_file(path):
    mg.save("old", path)
    assert save_with_little_room(path, "SIG_DFL").returncode == -signal.SIGXFSZ
    assert [draft.stat().st_size for draft in path.parent.glob(".*.tmp")] == [4096]
    assert mg.load(path) == "old"


@posix
def test_running_out_of_room_leaves_the_old_file_and_no_draft(path):
    mg.save("old", path)
    assert f"File too large: '{path}'" in save_with_little_room(path, "SIG_IGN").stderr
    assert (mg.load(path), list(path.parent.iterdir())) == ("old", [path])


def test_a_disk_that_is_found_full_only_when_flushed(path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    mg.save("old", path)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space left"):
        mg.save("new", path)
    assert (mg.load(path), list(path.parent.iterdir())) == ("old", [path])


@posix
def test_saving_again_keeps_a_link_and_the_permissions(path):
    mg.save("old", path)
    path.chmod(0o600)
    link = path.with_name("latest")
    link.symlink_to(path)
    mg.save("new", link)
    assert (link.is_symlink(), mg.load(path), path.stat().st_mode & 0o777) == (True, "new", 0o600)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("stop", [1, 3], ids=["in the warm-up", "after it"])
def test_resuming_is_bit_for_bit_the_same_as_never_stopping(path, stop, dtype):
    rng = np.random.default_rng(0)
    data = mg.data.batches(rng.integers(9, size=(20, 2)), rng.integers(3, size=20), batch_size=5)

    def start(seed):
        mg.seed(seed)
        layers = nn.Embedding(9, 2), nn.Flatten(), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 3)
        model = nn.Sequential(*layers).to(dtype)
        adam = optim.Adam(model.parameters(), lr=0.05)
        stages = [optim.LinearLR(adam, 0.1, total_iters=6), optim.CosineAnnealingLR(adam, 14)]
        return model, adam, optim.SequentialLR(adam, stages, [6])

    def train(model, adam, schedule, epochs):
        for _ in range(epochs):
            for x, y in data:
                adam.zero_grad()
                mg.cross_entropy(model(x), y).backward()
                adam.step()
                schedule.step()
        return [part.state_dict() for part in (model, adam, schedule)], mg.get_rng_state()

    unbroken = train(*start(0), 5)
    mg.save(train(*start(0), stop), path)
    parts, (states, random_state) = start(1), mg.load(path)
    for part, state in zip(parts, states, strict=True):
        part.load_state_dict(state)
    mg.set_rng_state(random_state)
    assert exactly(train(*parts, 5 - stop)) == exactly(unbroken)


def test_every_flipped_bit_is_detected(path):
    mg.save({"w": np.float32([1, 2]), "z": np.array(1j), "lr": 0.5, "name": "a"}, path)
    content, missed = path.read_bytes(), []
    for position in range(len(content)):
        for bit in range(8):
            damaged = bytearray(content)
            damaged[position] ^= 1 << bit
            path.write_bytes(damaged)
            with contextlib.suppress(ValueError):
                missed.append((position, bit, mg.load(path)))
    assert missed == []


@pytest.mark.parametrize("lenient", [False, True])
def test_a_file_that_would_not_open_replaces_no_good_one(path, monkeypatch, lenient):
    mg.save({"good": 1}, path)
    if lenient:  # as safetensors before 0.7, which writes what it will not read
        monkeypatch.setattr("safetensors.numpy.save", lambda *_: struct.pack("<Q", 4) + b"{")
    with pytest.raises(ValueError, match="nothing was written"):
        mg.save(["x" * 1000] * (1 if lenient else 100_001), path)
    assert mg.load(path) == {"good": 1}
