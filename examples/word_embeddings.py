"""Learn word vectors from a text file, by skip-gram with negative sampling.

Each word's vector learns to tell the words near it from words drawn at random, so words that keep
the same company get similar vectors. A step reads a few rows of two large tables, and since their
gradients are row-sparse, it updates only those rows.

Each Chinese or Japanese character counts as a word. Other scripts that have no spaces, such as
Thai, cannot be split.
"""

from collections import Counter

import numpy as np
from lesson import Figure, fail, find_fonts, options, positive, save_figure, tqdm
from texts import add_text_options, read_text, words_of

import minigrad as mg
from minigrad import nn, optim

WIDTH, WINDOW, NEGATIVES, BATCH = 48, 4, 5, 512


class SkipGram(nn.Module):
    """Two vectors for each word: one as the center of a window, and one as its context."""

    def __init__(self, words: int) -> None:
        self.center = nn.Embedding(words, WIDTH)
        self.context = nn.Embedding(words, WIDTH)
        nn.init.normal_(self.center.weight, std=0.05)
        nn.init.zeros_(self.context.weight)

    def forward(self, centers: np.ndarray, contexts: np.ndarray) -> mg.Variable:
        """The loss. In each row of `contexts`, the first word is real and the rest are random."""
        scores = (self.context(contexts) @ self.center(centers)[:, :, None]).squeeze(2)
        return -mg.log_sigmoid(scores * ([1] + [-1] * NEGATIVES)).sum(axis=1).mean()


def draw_pairs(
    text: np.ndarray, noise: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """`count` words of `text`; and for each, one word near it and some drawn from `noise`."""
    places = rng.integers(WINDOW, len(text) - WINDOW, count)
    near = places + rng.integers(1, WINDOW + 1, count) * rng.choice([-1, 1], count)
    return text[places], np.column_stack([text[near], rng.choice(noise, (count, NEGATIVES))])


def main() -> None:
    parser = options(__doc__, figure="word_embeddings.png")
    add_text_options(parser)
    parser.add_argument("--steps", type=positive, help="batches (by the text's size, up to 6000)")
    parser.add_argument("--words", nargs="+", default=[], help="words whose neighbours to show")
    args = parser.parse_args()
    mg.seed(args.seed)
    rng = np.random.default_rng(args.seed)

    words = words_of(read_text(args.text, args.encoding))
    least = 5 if len(words) > 10_000 else 1  # a rarer word has too little company to learn from
    vocabulary = [word for word, count in Counter(words).most_common(50_000) if count >= least]
    number = {word: n for n, word in enumerate(vocabulary)}
    text = np.array([number[word] for word in words if word in number], int)
    if len(text) < 100 or len(vocabulary) < 5:
        fail(f"{args.text} has {len(text)} usable words; it needs 100, and 5 different ones")
    asked = words_of(" ".join(args.words))
    if unknown := [word for word in asked if word not in number]:
        fail(f"too rare in this text, or absent: {', '.join(unknown)}")

    counts = np.bincount(text)
    noise = np.repeat(np.arange(len(counts)), np.ceil(counts**0.75).astype(int))
    # Thin out the commonest words, such as "the", which say little about their neighbours.
    text = text[rng.random(len(text)) < np.sqrt(max(3e-4 * len(text), 50) / counts[text])]
    is_held_out = np.arange(len(text)) % 200 < 20  # a tenth, in runs from all over the text
    train, held_out = text[~is_held_out], text[is_held_out]
    test = draw_pairs(held_out, noise, 5000, rng)

    model = SkipGram(len(vocabulary))
    optimizer = optim.Adagrad(model.parameters(), lr=0.1)

    @mg.compile
    def step(*pairs):
        optimizer.zero_grad()
        model(*pairs).backward()
        optimizer.step()

    before = model(*test).item()
    steps = args.steps or min(15 * len(train) // BATCH + 1, 150 if args.quick else 6000)
    for _ in tqdm(range(steps), unit="step"):
        step(*draw_pairs(train, noise, BATCH, rng))
    print(f"{len(words):,} words, with a vocabulary of {len(vocabulary):,}")
    blind = np.log(NEGATIVES + 1) + NEGATIVES * np.log(1 + 1 / NEGATIVES)
    print(f"held-out loss: {before:.3f} before, {model(*test).item():.3f} after")
    print(f"(the best possible without looking at the words is {blind:.3f})")

    vectors = model.center.weight.data - model.center.weight.data.mean(axis=0)
    vectors /= mg.norm(vectors, axis=1, keepdims=True)
    common = vocabulary[min(50, len(vocabulary) // 10) :][:120]  # past "the", "of" and their kind
    for word in asked or sorted(common, key=len, reverse=True)[:10]:
        _, nearest = mg.topk(vectors @ vectors[number[word]], min(7, len(vocabulary)))
        print(f"{word:>14}: {', '.join(vocabulary[n] for n in nearest[1:])}")
    shown = list(dict.fromkeys(asked + common))
    save_figure(draw(shown, vectors[[number[word] for word in shown]]), args.figure)


def draw(words: list[str], vectors: np.ndarray) -> Figure:
    """A map of `words`, flattened by t-SNE so that neighbours stay together."""
    from sklearn.manifold import TSNE  # slow to import, so not before the text has been checked

    tsne = TSNE(perplexity=min(12, len(words) - 1), method="exact", random_state=0)
    points = tsne.fit_transform(vectors)
    find_fonts("".join(words))
    figure = Figure((11, 8), layout="constrained")
    axes = figure.subplots()
    axes.scatter(*points.T, s=8)
    for word, point in zip(words, points, strict=True):
        axes.text(*point, f" {word[:24]}", fontsize=9, parse_math=False)  # a $ is only a $
    axes.set(title="Common words, near those with similar vectors", xticks=[], yticks=[])
    return figure


if __name__ == "__main__":
    main()
