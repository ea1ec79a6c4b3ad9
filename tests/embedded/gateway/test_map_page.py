"""The map page in headless Chromium. Its only server is ours; tiles come from the test."""

import os
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from playwright.async_api import async_playwright, expect

from tests.support.api import running_embedded
from tests.support.builders import WITH_SECRET, at, check_in, north_of, place, token_of
from tests.support.programs import installed

pytestmark = pytest.mark.slow
HOSTILE = "<img src=x onerror=\"document.title='pwned'\">"
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
expect.set_options(timeout=20_000)


@pytest.fixture
async def page():
    async with async_playwright() as driver:
        browser = await driver.chromium.launch(executable_path=installed("chromium"), args=_QUIET)
        page = await browser.new_page(viewport={"width": 1280, "height": 860}, locale="en-GB")
        errors, page.tile_requests = [], []
        page.on("pageerror", lambda error: errors.append(error.message))

        async def refuse(route):
            page.tile_requests.append(route.request.url)
            await route.abort()

        await page.route(lambda url: not url.startswith("http://127.0.0.1"), refuse)
        page.errors = errors
        yield page
        await browser.close()


async def opened(page, api):
    await page.goto(f"http://127.0.0.1:{api.settings.http_port}/")
    await expect(page.locator("#when")).not_to_be_empty()


async def listed(page):
    return await page.locator("#places strong").all_text_contents()


async def changing_the_list(page, action):
    before = await page.locator("#places").text_content()
    await action
    await expect(page.locator("#places")).not_to_have_text(before)


async def screenshot(page, name):
    if folder := os.environ.get("WHERENEXT_SCREENSHOTS"):
        await page.wait_for_timeout(500)
        await page.screenshot(path=Path(folder, f"{name}.png"))


async def test_a_newcomer_sees_it_work_without_a_network(page, served):
    await opened(page, served)
    await expect(page.locator("#places li")).to_have_count(10)
    user = await page.input_value("#user")
    last = (await served.call("GetUser", user_id=user)).check_ins[-1]
    assert await page.locator(".pin").all_text_contents() == [str(n) for n in range(1, 11)]
    assert all(await page.locator(".reason").all_text_contents())
    assert (await page.locator(".place").count(), await page.locator(".visit").count()) == (100, 8)
    await expect(page.locator("#status")).to_contain_text(
        (await served.recommend(user)).model_version
    )
    await expect(page.locator("#status b")).to_contain_text("ms")
    await expect(page.locator("#when")).to_contain_text("Jun 2025")  # where the data ends
    await expect(page.locator("#generated")).to_be_visible()
    await expect(page.locator(".leaflet-control-attribution")).to_contain_text("OpenStreetMap")
    await screenshot(page, "first")

    await changing_the_list(page, page.fill("#hours", "17"))
    await expect(page.locator("#when")).to_contain_text("At Sun")
    await changing_the_list(page, page.select_option("#weather", "Rain"))
    await changing_the_list(page, page.select_option("#category", "Bar"))
    assert all(text.startswith("Bar") for text in await page.locator(".facts").all_text_contents())
    await changing_the_list(page, page.select_option("#category", ""))
    await changing_the_list(page, page.select_option("#unvisited", "yes"))
    await changing_the_list(page, page.select_option("#radius", "1000"))

    name = (await listed(page))[0]
    await page.locator(".pin").first.click()
    await screenshot(page, "popup")
    await page.get_by_text("Check in here").click()
    await expect(page.locator("#heading")).to_have_text(f"Where next, after {name}")
    assert name not in await listed(page)
    newest = (await served.call("GetUser", user_id=user)).check_ins[-1]
    assert last.event_time.seconds <= newest.event_time.seconds < at(60).seconds and newest != last
    await changing_the_list(page, page.click("#another"))
    assert not page.errors


async def test_searching_by_keyboard_records_the_query_and_shows_the_way(page, served):
    await opened(page, served)
    await expect(page.locator("#places li")).to_have_count(10)
    await page.focus("#query")
    await expect(page.get_by_role("option").and_(page.locator("li"))).to_have_count(7)
    await page.keyboard.type("velvet")
    await expect(page.locator("#suggestions li", has_text="Velvet")).to_have_count(7)
    for key in ("ArrowUp", "ArrowDown", "ArrowDown"):
        await page.keyboard.press(key)
    chosen = await page.locator("#option-1[aria-selected=true] span").text_content()
    await screenshot(page, "search")
    await page.keyboard.press("Enter")
    await expect(page.locator("#notice")).to_contain_text("Recorded")
    await expect(page.locator(".way")).to_have_count(1)
    await expect(page.locator(".leaflet-tooltip b")).to_contain_text("m")
    await screenshot(page, "found")
    window = await served.call("GetUser", user_id=await page.input_value("#user"))
    assert window.queries[-1].text == chosen and not page.errors


async def test_it_shows_a_places_details_and_whether_it_is_open(page, empty):
    details = {"brand": "Ninth Ladle", "address": "7 Dyer Row", "opening_hours": "24/7"}
    await empty.publish(
        places=[
            place("diner", name="Diner", category="Restaurant", private=False, **details),
            place("shut", name="Shut", opening_hours="Mo-Su off", private=False),
            place("bare", name="Bare", private=False),
        ],
        check_ins=[check_in("ada", each, n) for n, each in enumerate(["diner", "bare", "shut"])],
    )
    await opened(page, empty)
    await page.fill("#user", "ada")
    await page.keyboard.press("Enter")
    diner, bare = (page.locator("#places li", has_text=name) for name in ("Diner", "Bare"))
    await expect(diner.locator(".facts")).to_contain_text("Restaurant · Ninth Ladle")
    await expect(diner.locator(".opening")).to_have_text("Open · 7 Dyer Row")
    await expect(bare.locator(".opening")).to_be_empty()
    await expect(page.locator("#places li", has_text="Shut")).to_have_count(0)
    await diner.locator(".about").click()
    shown = ["Restaurant · Ninth Ladle", "7 Dyer Row", "Open · 24/7"]
    await expect(page.locator(".card > span")).to_have_text(shown)
    assert not page.errors


async def test_it_fits_a_phone(page, served):
    await page.set_viewport_size({"width": 360, "height": 740})
    await opened(page, served)
    await expect(page.locator("#places li")).to_have_count(10)
    await screenshot(page, "phone")
    widths = "[document.documentElement, document.querySelector('aside')].map(e => e.scrollWidth)"
    assert max(await page.evaluate(widths)) <= 360
    await expect(page.locator(".pin").first).to_be_in_viewport()
    await changing_the_list(page, page.locator(".check-in").last.click())


async def test_it_obeys_the_access_rules_and_keeps_hostile_names_as_text(page, tmp_path):
    async with running_embedded(
        tmp_path, weather_provider="open-meteo", weather_url="http://127.0.0.1:9/", **WITH_SECRET
    ) as api:
        texts = dict.fromkeys(("name", "category", "brand", "address"), HOSTILE)
        hostile = place("x", **texts, opening_hours=HOSTILE, private=False)
        await api.publish(
            places=[hostile, place("y", north_of(hostile.location, 1), private=False)],
            check_ins=[check_in("ada", "y"), check_in("ada", "x", 1), check_in("bob", "y")],
        )
        await opened(page, api)
        await page.fill("#user", "ada")
        await page.keyboard.press("Enter")
        await expect(page.locator("#notice.error")).to_contain_text("token")
        await page.fill("#token", token_of("ada"))
        await page.keyboard.press("Enter")
        await expect(page.locator("#places strong").first).to_have_text(HOSTILE)
        await page.locator(".pin").first.click()
        await expect(page.locator(".card strong")).to_have_text(HOSTILE)
        shown = [f"{HOSTILE} · {HOSTILE}", HOSTILE, HOSTILE]  # and neither open nor closed
        await expect(page.locator(".card > span")).to_have_text(shown)
        await page.fill("#query", "<img")
        await page.locator("#suggestions li").first.click()
        await expect(page.locator("#notice")).to_contain_text(HOSTILE)
        assert await page.locator("img").count() == 0 and await page.title() == "wherenext"
        await expect(page.locator(".leaflet-control-attribution")).to_contain_text("Open-Meteo")

        assert not page.tile_requests  # real trails are not shown to a tile server unasked
        async with page.expect_request("**/*.png"):
            await page.check("#tiles")
        await page.fill("#user", "bob")
        await page.keyboard.press("Enter")
        await expect(page.locator("#notice.error")).to_contain_text("subject")


async def test_another_sites_page_cannot_write_through_the_browser(page, empty):
    async def home_page(_):
        return web.Response(text="another site", content_type="text/html")

    other = web.Application()
    other.router.add_get("/", home_page)
    async with TestServer(other, host="127.0.0.1") as site:
        await page.goto(str(site.make_url("/")))
    url = f"http://127.0.0.1:{empty.settings.http_port}/v1/events"
    body = (
        '{"check_ins": [{"user_id": "a", "place_id": "p", "event_time": "2020-01-01T00:00:00Z"}]}'
    )
    send = "([url, body]) => fetch(url, {method: 'POST', mode: 'no-cors', body}).then(r => r.type)"
    assert await page.evaluate(send, [url, body]) == "opaque"  # it was sent, and answered
    await empty.settle()
    assert not (await empty.call("GetUser", user_id="a")).check_ins
