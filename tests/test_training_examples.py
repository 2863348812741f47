"""The training examples, run as a user runs them, each in a folder of its own."""

import gzip
import importlib
import re
import runpy
import subprocess
import sys
import unicodedata
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from matplotlib.image import imread

import minigrad as mg

EXAMPLES = Path(__file__).parent.parent / "examples"
NAMES = "classify_digits", "word_embeddings", "fashion_cnn", "char_transformer", "graph_classifier"
NAMES += ("draw_digits",)


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.delitem(sys.modules, "lesson", raising=False)  # so it sets matplotlib up again
    with matplotlib.rc_context():
        yield


@pytest.fixture
def run(monkeypatch, capsys):
    """Run an example in this process, which saves importing its libraries again."""

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, "--quick", *arguments])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.fixture
def texts():
    return importlib.import_module("texts")


def numbers(pattern, output):
    return [float(number) for number in re.search(pattern, output).groups()]


def assert_picture(name):
    assert imread(name).std() > 0.05


@pytest.mark.parametrize("name", NAMES)
def test_help(run, capsys, name):
    with pytest.raises(SystemExit, match="0"):
        run(name, "--help")
    assert "--seed" in capsys.readouterr().out


@pytest.mark.parametrize(
    "option", ["--steps=0", "--seed=-1", "--figure=absent/a.png", "--figure=a.txt"]
)
def test_bad_options_stop_before_training(run, capsys, option):
    with pytest.raises(SystemExit, match="2"):
        run("graph_classifier", option)
    assert f"argument {option.partition('=')[0]}" in capsys.readouterr().err


def test_digits(run):
    assert numbers(r"accuracy: (\S+)%", run("classify_digits", "--epochs=30"))[0] >= 96
    assert_picture("digits.png")


def test_drawn_digits_are_legible(run):
    assert numbers(r"asked for: (\S+)%", run("draw_digits"))[0] >= 80
    assert_picture("drawn_digits.png")


@pytest.fixture
def minilm():
    """The folder of the real model."""
    hub, _ = pytest.importorskip("huggingface_hub"), pytest.importorskip("tokenizers")
    example = importlib.import_module("sentence_embeddings")
    try:
        files = [hub.hf_hub_download(example.MODEL, name) for name in example.FILES]
    except OSError as error:
        pytest.skip(f"the hub cannot be reached: {error}")
    return Path(files[0]).parent


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning")
def test_sentence_embeddings_are_pytorchs(minilm, torch):
    theirs = pytest.importorskip("transformers").BertModel.from_pretrained(minilm)
    ours = importlib.import_module("sentence_embeddings").SentenceEncoder(str(minilm))
    texts = [
        "Sort a list.",
        "Return the number of days in a month of the given year.",
        "naïve 東京",
    ]
    encoded = ours.tokenizer.encode_batch(texts)
    tokens, mask = (
        torch.tensor([getattr(e, n) for e in encoded]) for n in ("ids", "attention_mask")
    )
    mean = (theirs(tokens, mask)[0] * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
    desired = torch.nn.functional.normalize(mean).detach().numpy()
    np.testing.assert_allclose(ours(texts).data, desired, rtol=0, atol=1e-5)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning")
def test_sentence_embeddings_from_a_folder(minilm, run):
    assert numbers(r"after: first (\S+)%", run("sentence_embeddings", f"--model={minilm}"))[0] > 40
    assert_picture("retrieval.png")
    with pytest.raises(SystemExit, match="cannot load"):
        run("sentence_embeddings", "--model=.")


def test_graph_as_a_command():
    command = [sys.executable, EXAMPLES / "graph_classifier.py", "--quick"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert numbers(r"accuracy: (\S+)%", done.stdout)[0] >= 90
    assert "Warning" not in done.stderr
    assert_picture("graph_classifier.png")


def test_word_embeddings_on_the_default_text(run):
    before, after = numbers(r"loss: (\S+) before, (\S+) after", run("word_embeddings"))
    assert before == pytest.approx(6 * np.log(2), abs=1e-3)  # six coin flips
    assert after < 6 * np.log(6) - 5 * np.log(5)  # beats always answering one in six
    assert_picture("word_embeddings.png")


def test_words_that_keep_the_same_company_become_neighbours(run):
    rng = np.random.default_rng(0)
    topics = [line.split() for line in ("кот пёс лев волк лиса заяц ёж", "किताब घर दिन रात नदी")]
    lines = [" ".join(rng.choice(topics[n % 2], 30)) for n in range(100)]
    Path("text").write_text("\r\n".join(lines), "utf-16")
    output = run("word_embeddings", "text", "--steps=60", "--figure=map.svg", "--words", "КОТ")
    assert set(re.search("кот: (.*)", output)[1].split(", ")) == set(topics[0][1:])
    assert " किताब</text>" in Path("map.svg").read_text("utf-8")


def test_dollar_signs_in_a_figure_stay_text():
    lesson = importlib.import_module("lesson")
    figure = importlib.import_module("word_embeddings").draw([r"$\oops$", "a", "b"], np.eye(3))
    lesson.save_figure(figure, Path("figure.svg"))
    assert r" $\oops$</text>" in Path("figure.svg").read_text("utf-8")


def test_the_transformer_beats_the_bigram_where_one_letter_is_too_little(run):
    Path("text").write_text("abacad" * 200)
    output = run("char_transformer", "text", "--steps=60")
    ours, bigram = numbers(r"transformer (\S+), bigram (\S+)", output)
    assert bigram == pytest.approx(np.log(3) / 2, abs=0.02)
    assert ours < bigram / 2
    assert_picture("char_transformer.png")


def test_the_transformer_resumes_exactly(run):
    run("char_transformer", "--steps=4", "--checkpoint=whole", "--seed=3")
    run("char_transformer", "--steps=2", "--seed=3")
    assert "after 4 steps" in run("char_transformer", "--steps=2", "--resume")
    np.testing.assert_equal(mg.load("char_transformer.safetensors"), mg.load("whole"))
    Path("text").write_text("ab" * 200)
    with pytest.raises(SystemExit, match="not trained on a text with these characters"):
        run("char_transformer", "text", "--resume")
    with pytest.raises(SystemExit, match="cannot resume"):
        run("char_transformer", "--resume", "--checkpoint=absent")


def write_stripes(prefix, count, suffix="", pack=bytes):
    """IDX files of images in which the label is the place of a bright stripe."""
    labels = np.arange(count, dtype=np.uint8) % 10
    images = np.zeros((count, 28, 28), np.uint8)
    images[np.arange(count), 4 + 2 * labels] = 255
    for name, array in [("images-idx3", images), ("labels-idx1", labels)]:
        header = np.array([0x800 + array.ndim, *array.shape], ">u4").tobytes()
        Path(f"{prefix}-{name}-ubyte{suffix}").write_bytes(pack(header + array.tobytes()))


def test_fashion_reads_idx_files_gzipped_or_not(run):
    write_stripes("train", 1000, ".gz", gzip.compress)
    write_stripes("t10k", 10)
    assert "test accuracy: 100.0% of 10" in run("fashion_cnn", "--data=.")
    assert_picture("fashion_cnn.png")


def test_fashion_on_the_real_data(run):
    if not importlib.import_module("fashion_cnn").DEBIAN_FOLDER.is_dir():
        pytest.skip("dataset-fashion-mnist is not installed")
    assert numbers(r"accuracy: (\S+)%", run("fashion_cnn"))[0] > 65


def test_fashion_without_whole_data(run):
    with pytest.raises(SystemExit, match="apt install dataset-fashion-mnist"):
        run("fashion_cnn", "--data=absent")
    for pack in (lambda b: b[:-1], lambda b: gzip.compress(b)[:-9], lambda b: b"<html>"):
        write_stripes("train", 10, pack=pack)
        with pytest.raises(SystemExit, match="not a whole IDX file"):
            run("fashion_cnn", "--data=.")


@pytest.mark.parametrize("name", ["word_embeddings", "char_transformer"])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot read text: No such file"),
        (b"", "is empty"),
        (b"\xef\xbb\xbf \r\n", "is empty"),
        (bytes(range(256)) * 9, "is binary"),
        (np.arange(500, dtype="<i2").tobytes(), "is binary"),
        (b"only a few words", "it needs"),
        ("кот и пёс ".encode("cp1251") * 99, "--encoding"),
    ],
    ids=range(7),
)
def test_a_bad_text_gets_one_line(run, name, content, message):
    if content is not None:
        Path("text").write_bytes(content)
    with pytest.raises(SystemExit, match=rf"^error: .*{message}.*\Z"):
        run(name, "text")


TEXT = "Zoë’s café\n\n\nis open, they say\n"


@pytest.mark.parametrize(
    "content",
    [
        *map(TEXT.encode, ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]),
        TEXT.encode("cp1252"),
        ("\ufeff" + TEXT).encode("utf-16-be"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        unicodedata.normalize("NFD", TEXT).encode(),
        TEXT.replace("open", "\x1b[1;31mopen\x1b[0m").encode(),
    ],
    ids=range(12),
)
def test_a_text_reads_the_same_however_it_was_saved(texts, content):
    Path("text").write_bytes(content)
    assert texts.read_text(Path("text")) == TEXT


def test_an_encoding_can_be_named(texts):
    Path("text").write_bytes("кот".encode("koi8-r"))
    assert texts.read_text(Path("text"), "koi8-r") == "кот"


def test_words_in_several_scripts(texts):
    found = texts.words_of("Don’t 'pay' $5, Ζωή: हिन्दी 日本 x_y")
    assert found == ["don't", "pay", "ζωή", "हिन्दी", "日", "本", "x", "y"]
