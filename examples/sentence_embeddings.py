"""Fine-tune a real sentence encoder to find Python's functions from their descriptions.

The model is sentence-transformers/all-MiniLM-L6-v2 (Apache 2.0), a 90 MB download from the Hugging
Face hub. The pairs are the names and docstrings of this Python's standard library.
"""

import ast
import json
import re
import sysconfig
from pathlib import Path

import numpy as np
from lesson import Figure, fail, options, positive, save_figure, tqdm

import minigrad as mg
from minigrad import nn, optim

try:
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer
except ImportError as missing:
    fail(f'{missing.name} is needed. In the checkout, run: pip install ".[examples,hub]"')

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
FILES = "config.json", "tokenizer.json", "model.safetensors"
BATCH, TOKENS, TEMPERATURE = 32, 24, 0.05
BERTS_NAMES = {
    "self_attn.out_proj": "attention.output.dense",
    "norm1": "attention.output.LayerNorm",
    "linear1": "intermediate.dense",
    "linear2": "output.dense",
    "norm2": "output.LayerNorm",
}


class SentenceEncoder(nn.Module):
    """BERT, whose outputs are averaged over the tokens and scaled to length 1."""

    def __init__(self, source: str) -> None:
        settings, tokenizer, weights = (find(source, name) for name in FILES)
        config = json.loads(settings.read_bytes())
        if (config.get("model_type"), config.get("hidden_act")) != ("bert", "gelu"):
            raise ValueError("it is not a BERT model with GELU")
        self.tokenizer = Tokenizer.from_file(str(tokenizer))
        self.tokenizer.enable_padding()
        self.tokenizer.enable_truncation(TOKENS)

        width, eps = config["hidden_size"], config["layer_norm_eps"]
        self.words = nn.Embedding(config["vocab_size"], width)
        self.positions = nn.Embedding(config["max_position_embeddings"], width)
        self.kinds = nn.Embedding(config["type_vocab_size"], width)
        self.norm = nn.LayerNorm(width, eps)
        sizes = width, config["num_attention_heads"], config["intermediate_size"]
        layer = nn.TransformerEncoderLayer(*sizes, 0.0, "gelu", eps, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, config["num_hidden_layers"])
        self.load_state_dict(renamed(mg.load(weights), config["num_hidden_layers"]))

    def forward(self, texts: list[str]):
        encoded = self.tokenizer.encode_batch(texts)
        tokens = np.array([text.ids for text in encoded])
        is_real = np.array([text.attention_mask for text in encoded], bool)
        x = self.words(tokens) + self.kinds(0) + self.positions(np.arange(tokens.shape[1]))
        x = self.encoder(self.norm(x), src_key_padding_mask=~is_real)
        return mg.normalize((x * is_real[..., None]).sum(axis=1))


def find(source: str, name: str) -> Path:
    return Path(source, name) if Path(source).is_dir() else Path(hf_hub_download(source, name))


def renamed(bert: dict, depth: int) -> dict:
    """BERT's weights, under the names that they have here."""
    tables = {"words": "word", "positions": "position", "kinds": "token_type"}
    state = {f"{k}.weight": bert[f"embeddings.{v}_embeddings.weight"] for k, v in tables.items()}
    for kind in ("weight", "bias"):
        state[f"norm.{kind}"] = bert[f"embeddings.LayerNorm.{kind}"]
        for n in range(depth):
            ours, theirs = f"encoder.layers.{n}", f"encoder.layer.{n}"
            parts = [bert[f"{theirs}.attention.self.{p}.{kind}"] for p in ("query", "key", "value")]
            state[f"{ours}.self_attn.in_proj_{kind}"] = np.concatenate(parts)
            for name, berts in BERTS_NAMES.items():
                state[f"{ours}.{name}.{kind}"] = bert[f"{theirs}.{berts}.{kind}"]
    return state


def described_functions() -> list[list[tuple[str, str]]]:
    """For each module, its public functions' names, each with its docstring's first line."""
    modules, seen = [], set()
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py")):
        modules.append([])
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
                line = (ast.get_docstring(node) or "").partition("\n")[0]
                pair = node.name.replace("_", " "), line
                if len(line) > 20 and seen.isdisjoint(pair) and not re.match(r"[\w.]+\(", line):
                    seen.update(pair)
                    modules[-1].append(pair)
    return modules


@mg.no_grad()
def ranks(model: SentenceEncoder, pairs: list[tuple[str, str]]) -> np.ndarray:
    """For each description, the place of its own function among all, from 1."""
    batches = mg.data.batches(pairs, batch_size=BATCH, shuffle=False, collate=unzipped)
    embedded = [(model(names).data, model(lines).data) for names, lines in batches]
    names, lines = map(np.concatenate, zip(*embedded, strict=True))
    scores = lines @ names.T
    return (scores >= scores.diagonal()[:, None]).sum(axis=1)


def unzipped(pairs: list[tuple[str, str]]) -> tuple[list[str], list[str]]:
    return [name for name, _ in pairs], [line for _, line in pairs]


def main() -> None:
    parser = options(__doc__, figure="retrieval.png")
    parser.add_argument("--model", default=MODEL, help="a name on the hub, or a folder")
    parser.add_argument("--epochs", type=positive, default=2, help="passes over the pairs (2)")
    args = parser.parse_args()
    mg.seed(args.seed)
    try:
        model = SentenceEncoder(args.model)
    except Exception as error:  # the hub and the tokenizer have many kinds
        fail(f"cannot load {args.model}: {error}")

    modules = described_functions()
    test = [pair for module in modules[::4] for pair in module]
    train = [pair for n, module in enumerate(modules) if n % 4 for pair in module]
    if args.quick:
        test, train = test[:BATCH], train[:BATCH]
    found = {"before": ranks(model, test)}

    model.requires_grad_(False).encoder.requires_grad_(True)
    optimizer = optim.AdamW(model.encoder.parameters())
    batches = mg.data.batches(train, batch_size=BATCH, collate=unzipped)
    schedule = optim.OneCycleLR(optimizer, 1e-4, args.epochs * len(batches), pct_start=0.15)
    for names, lines in tqdm([b for _ in range(args.epochs) for b in batches], unit="step"):
        # Each description must pick its own function from the batch, and each function its own.
        scores, own = model(lines) @ model(names).T / TEMPERATURE, np.arange(len(names))
        optimizer.zero_grad()
        (mg.cross_entropy(scores, own) + mg.cross_entropy(scores.T, own)).backward()
        optimizer.step()
        schedule.step()
    found["after"] = ranks(model, test)

    figure, places = Figure((6, 4), layout="constrained"), np.arange(1, 21)
    axes = figure.subplots()
    print(f"trained on {len(train)} pairs; {len(test)} from other modules are held out")
    for when, rank in found.items():
        print(f"{when}: first {np.mean(rank == 1):.1%}, in the top ten {np.mean(rank <= 10):.1%}")
        axes.plot(places, (rank[:, None] <= places).mean(axis=0), ".-", label=when)
    axes.set(title="Held-out functions found", xlabel="among the top", xticks=[1, 5, 10, 15, 20])
    axes.legend()
    save_figure(figure, args.figure)


if __name__ == "__main__":
    main()
