"""Guess which side each member of a karate club took when it split, from who knew whom.

Only the two leaders are labelled. A graph network passes messages along friendships: `select` reads
each sender, and the scatters collect what each receiver is sent. The data are from Wayne Zachary's
"An Information Flow Model for Conflict and Fission in Small Groups" (1977), by way of networkx.
"""

import networkx as nx
import numpy as np
from lesson import Figure, options, positive, save_figure, tqdm

import minigrad as mg
from minigrad import nn, optim

LEADERS = [0, 33]


class MessagePassing(nn.Module):
    """Each node's new vector comes from the mean and the maximum of its neighbours' vectors."""

    def __init__(self, width_in: int, width_out: int) -> None:
        self.update = nn.Linear(2 * width_in, width_out, bias=False)

    def forward(self, nodes: mg.Variable, senders: np.ndarray, to: np.ndarray) -> mg.Variable:
        messages = mg.select(nodes, 0, senders)
        index = np.broadcast_to(to[:, None], messages.shape)
        zeros = np.zeros(nodes.shape, nodes.dtype)
        mean = mg.scatter_add(zeros, 0, index, messages) / np.bincount(to)[:, None].astype(
            "float32"
        )
        largest = mg.scatter_max(zeros - np.inf, 0, index, messages)
        return mg.tanh(self.update(mg.concatenate([mean, largest], axis=1)))


class GraphNetwork(nn.Module):
    """A learned vector for each node, two rounds of messages, and a score for each side."""

    def __init__(self, nodes: int) -> None:
        self.start = nn.Parameter(np.zeros((nodes, 16), np.float32))
        nn.init.normal_(self.start, std=0.01)
        self.rounds = [MessagePassing(16, 16), MessagePassing(16, 16)]
        self.classify = nn.Linear(16, 2, bias=False)

    def forward(self, senders: np.ndarray, to: np.ndarray) -> tuple[mg.Variable, mg.Variable]:
        nodes = self.start
        for layer in self.rounds:
            nodes = layer(nodes, senders, to)
        return self.classify(nodes), nodes


def main() -> None:
    parser = options(__doc__, figure="graph_classifier.png")
    parser.add_argument("--steps", type=positive, help="training steps (100)")
    args = parser.parse_args()
    mg.seed(args.seed)

    graph = nx.karate_club_graph()
    sides = np.array([graph.nodes[node]["club"] == "Officer" for node in graph], int)
    # Messages go both ways along each friendship, and from each member to themselves.
    edges = np.array([*graph.to_directed().edges, *[(node, node) for node in graph]]).T

    model = GraphNetwork(len(graph))
    optimizer = optim.Adam(model.parameters(), lr=0.01, weight_decay=0.01)

    @mg.compile
    def step():
        optimizer.zero_grad()
        scores, _ = model(*edges)
        mg.cross_entropy(scores[LEADERS], sides[LEADERS]).backward()
        optimizer.step()

    for _ in tqdm(range(args.steps or (30 if args.quick else 100)), unit="step"):
        step()

    scores, nodes = model(*edges)
    right = scores.data.argmax(axis=1) == sides
    others = np.delete(right, LEADERS)
    print(f"accuracy: {others.mean():.1%}, {others.sum()} of the {len(others)} unlabelled members")
    save_figure(draw(graph, nodes.data, sides, right), args.figure)


def draw(graph: nx.Graph, vectors: np.ndarray, sides: np.ndarray, right: np.ndarray) -> Figure:
    """The club as a network, and with each member placed at their learned vector."""
    figure = Figure((11, 5.2), layout="constrained")
    figure.suptitle("Colour: the side really taken. Large: the two labels. Red ring: guessed wrong")
    style = {
        "node_color": np.where(sides, "orange", "skyblue").tolist(),
        "edgecolors": np.where(right, "white", "red").tolist(),
        "node_size": [500 if node in LEADERS else 130 for node in graph],
    }
    principal, _, _ = np.linalg.svd(vectors - vectors.mean(axis=0))
    places = {
        "Friendships": nx.spring_layout(graph, seed=0),
        "Node embeddings: the two principal components": principal[:, :2],
    }
    for axes, (title, place) in zip(figure.subplots(1, 2), places.items(), strict=True):
        nx.draw_networkx(graph, place, ax=axes, edge_color="lightgray", with_labels=False, **style)
        axes.set_title(title)
    return figure


if __name__ == "__main__":
    main()
