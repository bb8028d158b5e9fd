import pytest


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def place(request):
    """Each device that holds tensors: the CPU, for the emulator, and this machine's GPU."""
    if request.param == "cuda" and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("this PyTorch sees no GPU")
    return request.param


@pytest.fixture(params=["small", "large"])
def size(request, monkeypatch):
    """Has new graphs planned as small ones, whose kernels read CSR, and then as large ones."""
    if request.param == "large":
        monkeypatch.setattr("sparsewave.runtime.formats.planner._BRIEF_STEPS", -1)
    return request.param


@pytest.fixture
def traces(monkeypatch):
    """Gets an item whenever a function of tensors is traced. None is kept from another test."""
    from sparsewave.torch import recipes

    trace, traces = recipes._trace, []
    monkeypatch.setattr(recipes, "_recipes", {})
    monkeypatch.setattr(recipes, "_trace", lambda *given: traces.append(1) or trace(*given))
    return traces
