import pytest

from minigrad.kernels import fast


@pytest.fixture(params=["numpy", "fast"])
def tier(request, monkeypatch):
    """Run the test on the NumPy kernels alone, and again with the Numba loops if they are on."""
    if request.param == "numpy":
        monkeypatch.setattr(fast, "load", lambda: None)
    elif fast.load() is None:
        pytest.skip("Numba is not installed, or MINIGRAD_FAST is 0")
