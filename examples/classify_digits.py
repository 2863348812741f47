"""Train a two-layer network to read handwritten digits.

The data are the 1,797 images of 8×8 pixels that come with scikit-learn: E. Alpaydin's "Optical
Recognition of Handwritten Digits", from the UCI Machine Learning Repository.
"""

import numpy as np
from lesson import Figure, options, positive, save_figure, tqdm
from sklearn.datasets import load_digits

import minigrad as mg
from minigrad import nn, optim


def main() -> None:
    parser = options(__doc__, figure="digits.png")
    parser.add_argument("--epochs", type=positive, help="passes over the data (30)")
    args = parser.parse_args()
    mg.seed(args.seed)

    pixels, labels = load_digits(return_X_y=True)
    images = pixels / 16
    order = np.random.default_rng(args.seed).permutation(len(images))
    test, train = np.split(order, [len(order) // 5])

    model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))
    optimizer = optim.Adam(model.parameters(), lr=5e-3)

    @mg.compile
    def step(x, y):
        optimizer.zero_grad()
        mg.cross_entropy(model(x), y).backward()
        optimizer.step()

    history = []
    for _ in tqdm(range(args.epochs or (3 if args.quick else 30)), unit="epoch"):
        for x, y in mg.data.batches(images[train], labels[train], batch_size=32):
            step(x, y)
        with mg.no_grad():
            losses = [mg.cross_entropy(model(images[part]), labels[part]) for part in (train, test)]
        history.append([loss.item() for loss in losses])

    with mg.no_grad():
        guesses = model(images[test]).argmax(axis=1).data
    print(f"held-out accuracy: {np.mean(guesses == labels[test]):.1%} of {len(test)} digits")
    save_figure(draw(history, labels[test], guesses), args.figure)


def draw(history: list[list[float]], labels: np.ndarray, guesses: np.ndarray) -> Figure:
    """The loss curves, and which digits are taken for which."""
    figure = Figure((10, 4.2), layout="constrained")
    curve, matrix = figure.subplots(1, 2)
    curve.semilogy(range(1, len(history) + 1), history, ".-", label=["training", "held out"])
    curve.set(title="Loss", xlabel="epoch", ylabel="cross-entropy")
    curve.legend()

    confusion = mg.one_hot(labels, 10).T @ mg.one_hot(guesses, 10)
    matrix.imshow(confusion, cmap="Blues")
    for row, column in np.argwhere(confusion):
        count = confusion[row, column]
        color = "white" if count > confusion.max() / 2 else "black"
        matrix.text(column, row, count, ha="center", va="center", color=color)
    matrix.set(title="Held-out digits", xlabel="guessed", ylabel="true")
    matrix.set(xticks=range(10), yticks=range(10))
    return figure


if __name__ == "__main__":
    main()
