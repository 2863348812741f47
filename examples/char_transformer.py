"""Train a small transformer to predict the next character of a text, and let it write.

It is measured on the last tenth of the text, against a model that only counts pairs of characters.
Training is saved as it goes, and --resume carries on exactly as if it had never stopped.
"""

from typing import Any

import numpy as np
from lesson import Figure, fail, options, output_file, positive, save_figure, tqdm
from texts import add_text_options, read_text

import minigrad as mg
from minigrad import nn, optim

CONTEXT, WIDTH, HEADS, LAYERS, BATCH = 32, 64, 4, 2, 16


class Block(nn.Module):
    """Each position looks at those before it, and then thinks about what it saw."""

    def __init__(self) -> None:
        self.norm = nn.LayerNorm(WIDTH)
        self.attention = nn.MultiheadAttention(WIDTH, HEADS, batch_first=True)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.ReLU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x: mg.Variable) -> mg.Variable:
        h = self.norm(x)
        x = x + self.attention(h, h, h, is_causal=True, need_weights=False)[0]
        return x + self.mlp(x)


class Transformer(nn.Module):
    """From characters of shape (batch, time), the scores for what follows each."""

    def __init__(self, letters: int) -> None:
        self.letter, self.position = nn.Embedding(letters, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        self.blocks = nn.Sequential(*[Block() for _ in range(LAYERS)])
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, letters))
        for table in (self.letter, self.position):
            nn.init.normal_(table.weight, std=0.1)

    def forward(self, text: np.ndarray) -> mg.Variable:
        return self.head(self.blocks(self.letter(text) + self.position(np.arange(text.shape[1]))))


def loss_on(model: Transformer, windows: np.ndarray) -> mg.Variable:
    """The mean surprise, in nats, at each character of `windows` but the first."""
    return mg.cross_entropy(model(windows[:, :-1]).swapaxes(1, 2), windows[:, 1:])


def bigram_loss(train: np.ndarray, windows: np.ndarray, letters: int) -> float:
    """The same for a table of how often each character follows each other one."""
    pairs = np.column_stack([train[:-1], train[1:]])
    counts = mg.scatter_nd(np.full((letters, letters), 0.05), pairs, 1.0, reduce="add")
    chances = counts / counts.sum(axis=1, keepdims=True)
    return -np.log(chances[windows[:, :-1], windows[:, 1:]]).mean()


@mg.no_grad()
def sample(model: Transformer, start: np.ndarray, length: int, seed: int) -> list[int]:
    """`start`, carried on by drawing each next character from the five likeliest."""
    text, rng = list(start), np.random.default_rng(seed)
    for _ in range(length):
        scores = model(np.array([text[-CONTEXT:]])).data[0, -1]
        scores, choices = mg.topk(scores, min(5, len(scores)))
        text.append(rng.choice(choices, p=mg.softmax(scores)))
    return text


def main() -> None:
    parser = options(__doc__, figure="char_transformer.png")
    add_text_options(parser)
    parser.add_argument(
        "--steps", type=positive, help="batches to train on in this run (up to 2000)"
    )
    parser.add_argument("--resume", action="store_true", help="carry on from the checkpoint")
    parser.add_argument(
        "--checkpoint", type=output_file, default="char_transformer.safetensors", help="%(default)s"
    )
    args = parser.parse_args()
    mg.seed(args.seed)

    characters = read_text(args.text, args.encoding)
    if len(characters) < 10 * (CONTEXT + 1):
        fail(f"{args.text} has {len(characters)} characters; it needs {10 * (CONTEXT + 1)}")
    codes, text, _ = mg.unique_with_counts(np.frombuffer(characters.encode("utf-32-le"), "<u4"))
    alphabet = "".join(map(chr, codes))
    train, held_out = np.split(text, [len(text) * 9 // 10])
    train_windows = np.lib.stride_tricks.sliding_window_view(train, CONTEXT + 1)
    test = np.lib.stride_tricks.sliding_window_view(held_out, CONTEXT + 1)[::CONTEXT]
    test = test[:: len(test) // 200 + 1]

    model = Transformer(len(alphabet))
    optimizer = optim.AdamW(model.parameters(), lr=6e-3)
    schedule = optim.LambdaLR(optimizer, lambda n: min((n + 1) / 20, (200 / (n + 200)) ** 0.5))
    parts = {"model": model, "optimizer": optimizer, "schedule": schedule}
    seed, losses = resume(args.checkpoint, parts, alphabet) if args.resume else (args.seed, [])

    @mg.compile
    def train_on(windows):
        optimizer.zero_grad()
        loss = loss_on(model, windows)
        loss.backward()
        optim.clip_grad_norm(model.parameters(), 1.0)
        optimizer.step()
        return loss

    enough = 12 * len(train) // (BATCH * CONTEXT)  # more passes would learn a short text by heart
    steps = args.steps or min(max(enough, 50), 20 if args.quick else 2000)
    for step in tqdm(range(1, steps + 1), unit="step"):
        # Seeding by the step's number lets a resumed run draw the same batches.
        rng = np.random.default_rng([seed, len(losses)])
        loss = train_on(train_windows[rng.integers(len(train_windows), size=BATCH)])
        schedule.step()
        losses.append(loss.item())
        if step % 200 == 0 or step == steps:
            state = {name: part.state_dict() for name, part in parts.items()}
            state |= {"seed": seed, "losses": np.array(losses), "alphabet": alphabet}
            mg.save(state, args.checkpoint)

    with mg.no_grad():
        ours, bigram = loss_on(model, test).item(), bigram_loss(train, test, len(alphabet))
    written = sample(model, held_out[:CONTEXT], 40 if args.quick else 300, args.seed)
    print("".join(alphabet[n] for n in written), end="\n\n")
    print(f"held-out loss after {len(losses)} steps: transformer {ours:.3f}, bigram {bigram:.3f}")
    save_figure(draw(losses, ours, bigram), args.figure)


def resume(path: str, parts: dict[str, Any], alphabet: str) -> tuple[int, list[float]]:
    """Put `parts` back as they were saved, and return the run's seed and its losses so far."""
    try:
        state = mg.load(path)
    except (OSError, ValueError) as error:
        fail(f"cannot resume: {error}")
    if not isinstance(state, dict) or state.get("alphabet") != alphabet:
        fail(f"cannot resume: {path} was not trained on a text with these characters")
    for name, part in parts.items():
        part.load_state_dict(state[name])
    return state["seed"], state["losses"].tolist()


def draw(losses: list[float], ours: float, bigram: float) -> Figure:
    """The training loss, against both models' held-out losses."""
    figure = Figure((7, 4.2), layout="constrained")
    axes = figure.subplots()
    axes.plot(losses, linewidth=0.5, label="transformer, training")
    axes.axhline(bigram, color="gray", linestyle="--", label=f"bigram, held out: {bigram:.2f}")
    axes.plot(len(losses), ours, "o", label=f"transformer, held out: {ours:.2f}")
    axes.set(title="Predicting the next character", xlabel="step", ylabel="nats per character")
    axes.legend()
    return figure


if __name__ == "__main__":
    main()
