"""Live weather, against a local server that replays the providers' real replies."""

import asyncio
import json
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from prometheus_client import REGISTRY

from tests.support.api import eventually, running_embedded
from tests.support.builders import MADRID, NOW, check_in, ids, north_of, nothing, place
from wherenext.common import clock
from wherenext.datasets.readers.values import parse_time
from wherenext.domain.kinds import PLACES, Topic
from wherenext.features.processor import EventProcessor
from wherenext.features.weather import LiveWeather
from wherenext.settings import Settings
from wherenext.storage.log import ConsumedRecord
from wherenext.storage.log.sqlite import SqliteLog
from wherenext.storage.records import pack, unpack
from wherenext.storage.store.sqlite import SqliteStore

KEY = "s3cret-key"


@pytest.fixture
async def provider():
    fake = SimpleNamespace(asked=[], status=200, body=json.dumps({"weather": [{"main": "Snow"}]}))
    fake.open = asyncio.Event()
    fake.open.set()

    async def reply(request):
        fake.asked.append(dict(request.query))
        await fake.open.wait()
        return web.Response(status=fake.status, text=fake.body)

    app = web.Application()
    app.router.add_get("/", reply)
    async with TestServer(app) as fake.server:
        fake.options = {"weather_key": KEY, "weather_url": str(fake.server.make_url("/"))}
        yield fake
        fake.open.set()


@pytest.fixture
async def world(tmp_path, provider):
    """Feature workers that share a store and a clock, with places in 70 cells."""
    store, log = SqliteStore(tmp_path / "store"), SqliteLog(tmp_path / "log")
    places = [place(f"p{n}", north_of(MADRID, 30 * n)) for n in range(70)] + [place("twin")]
    [record] = pack(PLACES, None, places, NOW)
    await EventProcessor(store, log, list).process(
        [ConsumedRecord(Topic.PLACES, 0, 0, NOW, record.value)], nothing
    )
    shared = SimpleNamespace(now=NOW)

    def worker(name="openweathermap", active=("p0",), **options):
        settings = Settings(weather_provider=name, **provider.options, **options)
        live = LiveWeather(settings, store, log, lambda: shared.now)
        live.note(active)
        return live

    async def conditions():
        return [o.condition for o in unpack(await log.read(Topic.WEATHER, {}, 999)).weather]

    shared.worker, shared.conditions = worker, conditions
    yield shared
    await store.aclose()
    await log.aclose()


def count(outcome, name="openweathermap"):
    labels = {"provider": name, "outcome": outcome}
    return REGISTRY.get_sample_value("wherenext_weather_fetches_total", labels) or 0


@pytest.mark.parametrize(
    ("name", "reply", "time", "expected"),
    [
        ("openweathermap", "owm_2.5_current_london_latlon", "2020-04-28T04:40Z", "Rain"),
        ("openweathermap", "owm_2.5_current_moscow_ru_metric", "2020-05-01T13:12Z", "Clear"),
        ("openweathermap", "owm_2.5_current_nyc_zip", "2020-04-28T04:40Z", "Clouds"),
        ("open-meteo", "open_meteo_archive_2025-06-01", "2025-06-01T00:59Z", "Drizzle"),
        ("open-meteo", "open_meteo_forecast_2025-04-02", "2025-04-02T23:30Z", "Clouds"),
    ],
)
async def test_real_replies_reach_the_log(world, provider, real_data, name, reply, time, expected):
    provider.body = (real_data / "weather-api" / f"{reply}.json").read_text()
    world.now = parse_time("time", time, None)
    await world.worker(name).poll()
    assert await world.conditions() == [expected]


async def test_workers_fetch_a_cell_once_an_hour_and_send_only_its_centre(world, provider):
    workers = [world.worker(active=["p0", "twin"]) for _ in range(2)]
    for _ in range(20):  # 15:06 to 16:41
        await asyncio.gather(*(worker.poll() for worker in workers))
        world.now += 5 * clock.MINUTE
    assert provider.asked == [{"lat": "40.375", "lon": "-3.625", "appid": KEY}] * 2
    world.now += 2 * clock.DAY
    await workers[0].poll()
    assert len(provider.asked) == 2, "nothing has happened there for a day"


async def test_calls_stay_within_the_providers_limit(world, provider):
    workers = [world.worker(active=[f"p{n}" for n in range(70)]) for _ in range(2)]
    for step in range(480):
        await workers[step % 2].poll()
        world.now += clock.SECOND // 4
        assert step >= 240 or len(provider.asked) <= 60
    assert len({asked["lat"] for asked in provider.asked}) == len(provider.asked) == 70


@pytest.mark.parametrize(
    ("status", "outcome"),
    [
        (401, "unauthorized"),
        (429, "rate_limited"),
        (503, "unavailable"),
        (200, "unreadable"),
        (0, "unavailable"),
    ],
)
async def test_a_failure_leaves_a_metric_and_no_key(
    world, provider, real_data, caplog, status, outcome
):
    provider.status = status
    provider.body = (real_data / "weather-api" / "owm_error_401.json").read_text()
    if not status:
        await provider.server.close()
    before, worker = count(outcome), world.worker(active=["p0", "p1"])
    await worker.poll()
    assert (await world.conditions(), count(outcome)) == ([], before + 1)
    assert outcome in caplog.text and KEY not in caplog.text

    world.now += clock.MINUTE
    await worker.poll()
    assert count(outcome) == before + (1 if status in (401, 429) else 2), "a refusal pauses calls"


async def test_with_no_provider_nothing_is_called(world, provider):
    worker = world.worker("none")
    await worker.run()
    await worker.poll()
    assert provider.asked == []


async def test_a_file_is_published_whenever_it_changes(world, tmp_path):
    path = tmp_path / "weather.csv"
    worker, before = world.worker("file", weather_file=path), count("unreadable", "file")
    await worker.poll()
    assert count("unreadable", "file") == before + 1
    path.write_text("time,latitude,longitude,condition\n2025-01-01T00:00Z,40,-3,Fog\n")
    await worker.poll()
    await worker.poll()
    assert await world.conditions() == ["Fog"]


async def test_a_provider_that_hangs_stalls_neither_events_nor_answers(tmp_path, provider):
    provider.open.clear()
    async with running_embedded(
        tmp_path, weather_provider="openweathermap", **provider.options
    ) as api:
        await api.publish(places=[place("cafe")])

        async def was_called():
            return provider.asked

        await eventually(was_called)
        await api.publish(check_ins=[check_in("ada", "cafe")])
        assert ids(await api.recommend("ada")) == ["cafe"]

        before = count("ok")
        provider.open.set()

        async def is_counted():
            async with api.http.get("/metrics") as reply:
                return (
                    f'outcome="ok",provider="openweathermap"}} {before + 1.0}' in await reply.text()
                )

        assert await eventually(is_counted)
