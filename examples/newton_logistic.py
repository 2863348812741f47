"""Fit a logistic regression by Newton's method, and compare it with scikit-learn's.

The data come with scikit-learn: W. Wolberg, W. N. Street and O. Mangasarian's "Breast Cancer
Wisconsin (Diagnostic)", from the UCI Machine Learning Repository; 30 measurements of 569 tumours.
"""

import numpy as np
from lesson import Figure, options, save_figure
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression

import minigrad as mg


def main() -> None:
    args = options(__doc__, figure="newton.png").parse_args()
    features, labels = load_breast_cancer(return_X_y=True)
    features = (features - features.mean(0)) / features.std(0)

    def loss(theta):
        weights, bias = theta[:-1], theta[-1]
        logits = features @ weights + bias
        misfit = mg.binary_cross_entropy_with_logits(logits, labels, reduction="sum")
        return misfit + weights @ weights / 2  # scikit-learn's default penalty

    theta, slopes = np.zeros(features.shape[1] + 1), []
    for step in range(30):
        value, gradient = mg.value_and_grad(loss)(theta)
        slopes.append(np.linalg.norm(gradient))
        print(f"step {step:2}: loss {value:10.6f}, gradient norm {slopes[-1]:.1e}")
        if slopes[-1] < 1e-9:
            break
        theta -= np.linalg.solve(mg.hessian(loss)(theta), gradient)

    reference = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(features, labels)
    theirs = np.append(reference.coef_, reference.intercept_)
    print(f"largest difference from scikit-learn's coefficients: {abs(theta - theirs).max():.1e}")

    figure = Figure(figsize=(9, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.semilogy(slopes, "o-")
    left.set(
        title="Near the end, each step doubles the digits", xlabel="step", ylabel="gradient norm"
    )
    right.axline((0, 0), slope=1, color="lightgray", zorder=0)
    right.scatter(theirs, theta)
    right.set(title="Coefficients", xlabel="scikit-learn", ylabel="minigrad")
    save_figure(figure, args.figure)


if __name__ == "__main__":
    main()
