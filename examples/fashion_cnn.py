"""Train a convolutional network to tell ten kinds of clothing apart.

The data are Fashion-MNIST, by Han Xiao, Kashif Rasul and Roland Vollgraf of Zalando Research:
70,000 images of 28×28 pixels, under the MIT licence.
"""

import gzip
import zlib
from pathlib import Path

import numpy as np
from lesson import Figure, fail, options, positive, save_figure, tqdm

import minigrad as mg
from minigrad import nn, optim

CLASSES = ["T-shirt", "trousers", "pullover", "dress", "coat"]
CLASSES += ["sandal", "shirt", "sneaker", "bag", "ankle boot"]
DEBIAN_FOLDER = Path("/usr/share/datasets/fashion-mnist")


def main() -> None:
    parser = options(__doc__, figure="fashion_cnn.png")
    parser.add_argument(
        "--data", type=Path, default=DEBIAN_FOLDER, help="a folder of IDX files (%(default)s)"
    )
    parser.add_argument("--epochs", type=positive, help="passes over the data (3)")
    args = parser.parse_args()
    mg.seed(args.seed)
    epochs, limit = args.epochs or (1 if args.quick else 3), 2000 if args.quick else None
    train, test = read_set(args.data, "train", limit), read_set(args.data, "t10k", limit)

    # ReLU after pooling gives the same values as before it, from a quarter of the pixels.
    model = nn.Sequential(
        *[nn.Conv2d(1, 16, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()],  # 16 × 14 × 14
        *[nn.Conv2d(16, 32, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()],  # 32 × 7 × 7
        *[nn.Flatten(), nn.Linear(32 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, 10)],
    )
    batches = mg.data.batches(*train, batch_size=64)
    optimizer = optim.Adam(model.parameters(), lr=3e-3)
    schedule = optim.CosineAnnealingLR(optimizer, T_max=epochs * len(batches))

    @mg.compile
    def train_on(images, labels):
        optimizer.zero_grad()
        loss = mg.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        return loss

    losses = []
    for epoch in range(1, epochs + 1):
        for images, labels in tqdm(batches, f"epoch {epoch}/{epochs}", unit="batch"):
            losses.append(train_on(images, labels).item())
            schedule.step()

    with mg.no_grad():
        in_order = mg.data.batches(*test, batch_size=100, shuffle=False)
        guesses = np.concatenate([model(images).argmax(axis=1).data for images, _ in in_order])
    print(f"test accuracy: {np.mean(guesses == test[1]):.1%} of {len(guesses):,} images")
    save_figure(draw(losses, *test, guesses), args.figure)


def read_set(folder: Path, name: str, limit: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Images of shape (count, 1, 28, 28) with about mean 0 and variance 1, and their labels."""
    images, labels = read_idx(folder, f"{name}-images", 3), read_idx(folder, f"{name}-labels", 1)
    if images.shape != (len(labels), 28, 28) or not len(labels) or labels.max() > 9:
        fail(f"the {name} files in {folder} must hold 28×28 images, each with a label from 0 to 9")
    return (images[:limit, None].astype(np.float32) - 73) / 90, labels[:limit]


def read_idx(folder: Path, name: str, axes: int) -> np.ndarray:
    """An IDX file, gzipped or not: a type code, the size of each axis, and then the bytes."""
    path = min(filter(Path.is_file, folder.glob(f"{name}[-.]idx{axes}-ubyte*")), default=None)
    if path is None:
        fail(
            f"{folder} has no {name}-idx{axes}-ubyte[.gz]. Run `apt install dataset-fashion-mnist`,"
            " or get the four files from github.com/zalandoresearch/fashion-mnist and pass --data"
        )
    try:
        content = path.read_bytes()
        content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
        code, *shape = np.frombuffer(content, ">u4", 1 + axes)
        if code != 0x800 + axes:
            raise ValueError("wrong type code")
        return np.frombuffer(content, np.uint8, offset=4 + 4 * axes).reshape(shape)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        fail(f"{path} is not a whole IDX file ({error})")


def draw(
    losses: list[float], images: np.ndarray, labels: np.ndarray, guesses: np.ndarray
) -> Figure:
    """The loss curve, and the first test images with what the network takes them for."""
    figure = Figure((12, 4.6), layout="constrained")
    left, right = figure.subfigures(1, 2, width_ratios=[2, 3])
    curve = left.subplots()
    curve.plot(losses, linewidth=0.4)
    curve.set(title="Training loss", xlabel="batch", ylabel="cross-entropy", ylim=0)
    right.suptitle("Guesses on test images; mistakes in red, over the true class")
    for n, axes in enumerate(right.subplots(3, 6).flat):
        axes.axis("off")
        if n < len(images):
            wrong = guesses[n] != labels[n]
            title = CLASSES[guesses[n]] + (f"\n({CLASSES[labels[n]]})" if wrong else "")
            axes.imshow(images[n, 0], cmap="gray_r")
            axes.set_title(title, fontsize=9, color="red" if wrong else "black")
    return figure


if __name__ == "__main__":
    main()
