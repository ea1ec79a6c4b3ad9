import asyncio
import os
import secrets
import shutil
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from filelock import FileLock
from hypothesis import settings as hypothesis_settings

from tests.support.api import running_embedded
from tests.support.builders import NOW
from tests.support.programs import serving
from tests.support.special_servers import secured_servers, valkey_cluster_of_three
from wherenext.common import clock
from wherenext.datasets import synthetic
from wherenext.datasets.folder import read_folder
from wherenext.datasets.synthetic import write_city
from wherenext.local.servers import Servers
from wherenext.process import supervisor
from wherenext.process.supervisor import WHERENEXT, Processes
from wherenext.settings import Settings
from wherenext.storage.log.topics import create_topics

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
# Models this small gain little from more of torch's threads, and on a busy machine lose a lot.
os.environ.setdefault("OMP_NUM_THREADS", "1")


if worker := os.environ.get("PYTEST_XDIST_WORKER"):  # each takes every other port
    supervisor._given_ports.update(range(int(worker.removeprefix("gw")) % 2, 2**16, 2))


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail if any test is skipped")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        # The stack's tests mostly wait, so `make test` runs them beside the rest.
        if not item.get_closest_marker("xdist_group"):
            group = "stack" if "stack" in item.path.parts[-2:] else "rest"
            item.add_marker(pytest.mark.xdist_group(group))
        if {"servers", "secured", "valkey_cluster"} & set(item.fixturenames):
            item.add_marker(pytest.mark.stack)
        if {"first_demo", "trained_models"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session")
def real_data():
    if "WHERENEXT_TEST_DATA" not in os.environ:
        pytest.skip("WHERENEXT_TEST_DATA does not name a folder of real data")
    return Path(os.environ["WHERENEXT_TEST_DATA"])


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    """Real Kafka and Valkey."""
    home = tmp_path_factory.mktemp("servers")
    with Processes(home / "logs") as processes:
        started = Servers(Settings(home=home, scoring_workers=1), processes)
        asyncio.run(started.start())
        yield started


@pytest.fixture(scope="session")
def secured(tmp_path_factory):
    with secured_servers(tmp_path_factory.mktemp("secured")) as settings:
        yield settings


@pytest.fixture(scope="session")
def valkey_cluster(tmp_path_factory):
    with valkey_cluster_of_three(tmp_path_factory.mktemp("cluster")) as settings:
        yield settings


@pytest.fixture
def stack_settings(servers, tmp_path):
    """The shared servers, under a prefix of this test's own."""
    settings = servers.settings.model_copy(
        update={"prefix": secrets.token_hex(4), "home": tmp_path}
    )
    create_topics(settings)
    return settings


@pytest.fixture(scope="session")
def city_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "city"
    write_city(folder, end=NOW, users=120, days=35, interactions=False)
    return folder


@pytest.fixture(scope="session")
def city(city_folder):
    return read_folder(city_folder)


@pytest.fixture(scope="session")
def first_demo(city_folder, tmp_path_factory):
    """A first run of `wherenext demo`, which trains the models that all the other tests share."""
    folder = tmp_path_factory.mktemp("demo")
    Settings(home=folder / ".wherenext").make_home()
    Settings(home=(home := folder / ".wherenext" / "demo-city")).make_home()
    shutil.copytree(city_folder, home / synthetic.NAME)  # smaller than the one it would generate
    with serving(*WHERENEXT, "demo", cwd=folder) as (process, _, greeting):
        libraries = [each.path for each in psutil.Process(process.pid).memory_maps()]
    return SimpleNamespace(folder=folder, home=home, greeting=greeting, libraries=libraries)


@pytest.fixture(scope="session")
def trained_models(request, tmp_path_factory):
    """A model store with the default models, trained on the city once for all the processes."""
    base = tmp_path_factory.getbasetemp()
    shared = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "trained-models"
    with FileLock(shared.with_suffix(".lock")):
        if not shared.exists():
            shutil.copytree(request.getfixturevalue("first_demo").home / "models", shared)
    return shared


@pytest.fixture(autouse=True)
def _fixed_hour(monkeypatch):
    """A model's answer depends on the hour, and a test's result must not."""
    frozen = SimpleNamespace(now=lambda: NOW + 566 * clock.DAY - clock.HOUR)
    for module in ("pipeline", "related"):
        monkeypatch.setattr(f"wherenext.scoring.{module}.clock", frozen)


@pytest.fixture
async def empty(tmp_path):
    """Embedded mode with no events and no model."""
    async with running_embedded(tmp_path) as system:
        yield system


@pytest.fixture
async def served(tmp_path, city, trained_models):
    """Embedded mode with the city loaded and its models live."""
    async with running_embedded(tmp_path, trained_models, city) as system:
        yield system
