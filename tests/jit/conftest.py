import pytest
from backends.devices import BACKENDS, device


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("WARPWISE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(params=["sim", *BACKENDS])
def on(request):
    if request.param != "sim":
        device(request.param)
    return request.param
