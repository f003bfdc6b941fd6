import pytest

from tutti_native.accel import VENDORS

from . import standin


@pytest.fixture(scope="session")
def private_cache(tmp_path_factory):
    """So that compilers really run, and throwaway images stay out of the user's cache."""
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def use_private_cache(private_cache, monkeypatch):
    monkeypatch.setenv("TUTTI_QUAL_CACHE", str(private_cache))


@pytest.fixture(scope="session")
def built_sdks():
    return {}


@pytest.fixture
def install(built_sdks, tmp_path_factory, monkeypatch):
    """Makes a vendor's stand-in SDK the installed one, and returns its root."""

    def use(name):
        sdk = standin.SDKS[name]
        if name not in built_sdks:
            built_sdks[name] = standin.build(sdk, tmp_path_factory.mktemp(name))
        monkeypatch.setenv(sdk.variable, str(built_sdks[name]))
        return built_sdks[name]

    return use


@pytest.fixture
def only_standins(monkeypatch):
    """Hides this machine's own GPUs, if it has any."""
    for name in VENDORS:
        monkeypatch.setenv(f"{name.upper()}_VISIBLE_DEVICES", "-1")
