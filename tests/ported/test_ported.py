"""Scripts for PyTorch give the same numbers, with their imports and these few lines changed."""

from pathlib import Path

import numpy as np
import pytest

IMPORTS = {
    "import torch\n": "import minigrad as torch\n",
    "import torch.": "import minigrad.",
    "from torch ": "from minigrad ",
}


@pytest.mark.parametrize(
    ("name", "changes"), [("gpt", {}), ("gan", {"torch.autograd.grad(": "torch.gradients("})]
)
def test_a_ported_script_gives_the_same_losses(name, changes, torch):
    source = ported = Path(__file__).with_name(f"{name}.py").read_text("utf-8")
    for old, new in (IMPORTS | changes).items():
        ported = ported.replace(old, new)
    theirs, ours = {}, {}
    exec(source, theirs)
    exec(ported, ours)
    torch.manual_seed(0)
    reference, model = theirs["Model"](), ours["Model"]()
    model.load_state_dict({key: x.numpy() for key, x in reference.state_dict().items()})
    np.testing.assert_allclose(ours["train"](model), theirs["train"](reference), 1e-4, 1e-5)
