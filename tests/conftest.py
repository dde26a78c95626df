import pytest

from support import CUDA_HOME, Workspace


@pytest.fixture(scope="session", autouse=True)
def own_environment(tmp_path_factory):
    """Keep the user's cache and active environment out of the tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("VIRTUAL_ENV", raising=False)
        patch.delenv("CONDA_PREFIX", raising=False)
        # The tests assert what the pinned compilers do, so the machine's own must not win.
        patch.setenv("CUDA_HOME", str(CUDA_HOME))
        patch.delenv("ROCM_PATH", raising=False)
        yield


@pytest.fixture
def workspace(tmp_path, monkeypatch, capsys):
    root = tmp_path / "project"
    root.mkdir()
    monkeypatch.chdir(root)
    return Workspace(root, capsys)
