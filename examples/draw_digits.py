"""Train a variational autoencoder to draw digits that it is asked for.

The data are the 1,797 images of 8×8 pixels that come with scikit-learn: E. Alpaydin's "Optical
Recognition of Handwritten Digits", from the UCI Machine Learning Repository.
"""

import numpy as np
from lesson import Figure, options, positive, save_figure, tqdm
from sklearn.datasets import load_digits
from sklearn.neighbors import KNeighborsClassifier

import minigrad as mg
from minigrad import nn, optim

LATENT = 6
SHARPNESS = 4  # how much more the pixels count than the code's distance from the prior


class VAE(nn.Module):
    """Both halves are told the digit, so the code is left to describe the handwriting."""

    def __init__(self) -> None:
        self.encoder = nn.Sequential(nn.Linear(74, 128), nn.ReLU(), nn.Linear(128, 2 * LATENT))
        self.decoder = nn.Sequential(nn.Linear(LATENT + 10, 128), nn.ReLU(), nn.Linear(128, 64))

    def forward(self, images, digits):
        """The loss of an average image."""
        mean, log_variance = self.encoder(mg.cat([images, digits], dim=1)).chunk(2, dim=1)
        code = mean + mg.exp(log_variance / 2) * mg.randn_like(mean)
        logits = self.decoder(mg.cat([code, digits], dim=1))
        pixels = mg.binary_cross_entropy_with_logits(logits, images, reduction="sum")
        prior = (mean**2 + mg.exp(log_variance) - log_variance - 1).sum() / 2
        return (SHARPNESS * pixels + prior) / len(images)

    @mg.no_grad()
    def draw(self, digits):
        return self.decoder(mg.cat([mg.randn(len(digits), LATENT), digits], dim=1)).sigmoid().data


def main() -> None:
    parser = options(__doc__, figure="drawn_digits.png")
    parser.add_argument("--epochs", type=positive, help="passes over the data (100)")
    args = parser.parse_args()
    mg.seed(args.seed)

    pixels, labels = load_digits(return_X_y=True)
    images, one_hot = (pixels / 16).astype(np.float32), np.eye(10, dtype=np.float32)
    model = VAE()
    optimizer = optim.Adam(model.parameters(), lr=3e-3)

    @mg.compile
    def step(x, digits):
        optimizer.zero_grad()
        model(x, digits).backward()
        optimizer.step()

    for _ in tqdm(range(args.epochs or (10 if args.quick else 100)), unit="epoch"):
        for x, digits in mg.data.batches(images, one_hot[labels], batch_size=64):
            step(x, digits)

    asked = np.arange(500) % 10
    drawn = model.draw(one_hot[asked])
    legible = KNeighborsClassifier().fit(images, labels).score(drawn, asked)
    print(f"read as the digit asked for: {legible:.1%} of {len(drawn)} drawings")

    figure = Figure((6, 3.9), layout="constrained")
    sheet = np.pad(drawn[:60].reshape(6, 10, 8, 8), [(0, 0), (0, 0), (1, 1), (1, 1)])
    axes = figure.subplots()
    axes.imshow(sheet.swapaxes(1, 2).reshape(60, 100), cmap="gray_r")
    axes.set(title="New digits, from random codes", xticks=[], yticks=[])
    save_figure(figure, args.figure)


if __name__ == "__main__":
    main()
