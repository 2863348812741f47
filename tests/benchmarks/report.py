"""The benchmark's results as Markdown tables and a chart. Times are multiples of PyTorch's."""

from statistics import geometric_mean

from tests.benchmarks.training import WORKLOADS


def table(header, rows):
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def ratio(results, library):
    return results[library][0] / results["PyTorch"][0]


def times(results, libraries):
    others = (f"{ratio(results, name):.2f}" if name in results else "" for name in libraries[1:])
    return [f"{results['PyTorch'][0] * 1e3:.3g} ms", *others]


def training_tables(training, libraries):
    speed, memory, against = [], [], []
    compiled = [library for library in libraries if "minigrad compiled" in library]
    for name, results in training.items():
        workload = WORKLOADS[name]
        speed.append([workload.title, *times(results, libraries)])
        peer = min((lib for lib in results if "minigrad" not in lib), key=results.get)
        ours = (f"{results[lib][0] / results[peer][0]:.2f}" for lib in compiled)
        against.append([workload.title, peer, *ours])
        peaks = (f"{results[lib][1]:.0f}" if lib in results else "" for lib in libraries)
        memory.append([workload.title, *peaks])
    tables = [
        table(["Over the fastest peer", "Which is", *compiled], against),
        table(["Training step", *libraries], speed),
        table(["Peak memory, MB", *libraries], memory),
    ]
    return "\n".join(tables)


def kernel_table(kernels, libraries):
    rows = [[name, *times(results, libraries)] for name, results in kernels.items()]
    means = (geometric_mean(ratio(r, name) for r in kernels.values()) for name in libraries[1:])
    last = ["**geometric mean**", "", *(f"**{mean:.2f}**" for mean in means)]
    return table(["Kernel", *libraries], [*rows, last])


def chart(training, libraries):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 6), layout="constrained")
    axes = figure.subplots()
    colors = {
        name: "#e8710a" if "fast" in name else "#0b5cad" for name in libraries if "minigrad" in name
    }
    for number, (library, marker) in enumerate(zip(libraries[1:], "DDooPs^v", strict=False)):
        found = [
            (ratio(r, library), row) for row, r in enumerate(training.values()) if library in r
        ]
        ratios, rows = zip(*found, strict=True)
        rows = [row + 0.1 * (number - (len(libraries) - 2) / 2) for row in rows]
        axes.scatter(ratios, rows, marker=marker, color=colors.get(library, "#888"), label=library)
    axes.axvline(1, color="black", linewidth=1, label="PyTorch")
    axes.set_xscale("log")
    axes.set_yticks(range(len(training)), [WORKLOADS[name].title for name in training])
    axes.set_yticks([row + 0.5 for row in range(len(training) - 1)], minor=True)
    axes.grid(axis="y", which="minor", color="#ddd")
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.set_xlabel("time per training step, as a multiple of PyTorch's (left is faster)")
    axes.invert_yaxis()
    figure.legend(
        loc="outside upper center",
        ncols=5,
        frameon=False,
        handletextpad=0.3,
        columnspacing=1,
    )
    return figure
