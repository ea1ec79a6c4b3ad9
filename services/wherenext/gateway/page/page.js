// Ties the controls, the list and the map to one user.

import * as api from "./api.js";
import { byId, distance, dotted, element, notify, opening } from "./dom.js";
import { CityMap } from "./map.js";
import { attachSearch } from "./search.js";

const HOUR = 3600 * 1000;
const EVERY_PLACE = { includeClosed: true, maxPerBrand: 0, surface: "map-page/dots" }; // for the dots
const TRAIL_LENGTH = 8;

const setup = await (await fetch("setup.json")).json();
const users = new Map(setup.users);
const map = new CityMap(setup, checkIn);
let userId = "";
let trail = [];
let ranks = new Map();
let behind = 0; // how far the page's clock is behind the real one
let latest = 0;

const now = () => new Date(Date.now() - behind);
const here = () => trail.at(-1);
// Live, the server's own clock is better than the browser's.
const asking = () => ({ userId, requestTime: behind ? now() : undefined });

function take(windows) {
  const places = new Map(windows.places.map((place) => [place.placeId, place]));
  trail = windows.checkIns.map((visit) => places.get(visit.placeId)).filter(Boolean).slice(-TRAIL_LENGTH);
  const times = [...windows.checkIns, ...windows.queries].map((event) => Date.parse(event.eventTime));
  const end = Math.max(setup.end_ms, now() * (behind > 0), ...times);
  behind = setup.end_ms && Date.now() - end > 24 * HOUR ? Date.now() - end - 1 : 0;
}

async function chooseUser(id) {
  byId("user").value = userId = id;
  const windows = await api.getUser(id);
  if (id !== userId) return;
  behind = 0;
  take(windows);
  ranks = new Map();
  map.clearFound();
  await refresh(true);
}

async function refresh(isNewUser = false) {
  const hours = byId("hours").valueAsNumber;
  const visitTime = hours ? new Date((Math.floor(now() / HOUR) + hours) * HOUR) : undefined;
  byId("when").value = `${hours ? "At" : "Next, from"} ${clockText(visitTime ?? now())}`;
  if (!userId) return;
  const asked = ++latest;
  const radiusMeters = here() ? Number(byId("radius").value) : 0;
  const answer = await api.recommend({
    ...asking(),
    visitTime,
    weather: byId("weather").value,
    categories: [byId("category").value].filter(Boolean),
    location: radiusMeters ? here().location : undefined,
    radiusMeters,
    excludeVisited: Boolean(byId("unvisited").value),
  });
  const { places: around } = await api.recommend({ ...asking(), limit: 100, ...EVERY_PLACE });
  if (asked !== latest) return;
  if (visitTime) for (const place of around) delete place.isOpen; // it is for another time than the one shown
  offerCategories(around);
  map.draw(around, trail, answer.places);
  map.show([...trail, ...answer.places], isNewUser);
  list(answer);
}

function list({ places, source, modelVersion, ms }) {
  const rows = places.map((place, index) => {
    const facts = dotted(place.category, place.brand, away(place.distanceMeters), percent(place.score));
    const name = element("strong", {}, place.name || place.placeId);
    const about = element(
      "button",
      { className: "about", onclick: () => map.point(index) },
      element("span", { className: "title" }, name, movement(place, index)),
      element("span", { className: "facts" }, facts),
      opening(place, place.address),
      element("span", { className: "reason" }, place.reason),
    );
    const action = element("button", { className: "check-in", onclick: () => checkIn(place) }, "Check in");
    return element("li", {}, element("span", { className: "rank" }, `${index + 1}`), about, action);
  });
  byId("places").replaceChildren(...rows);
  byId("heading").textContent = here() ? `Where next, after ${here().name || here().placeId}` : "Where next";
  Object.assign(byId("empty"), { hidden: places.length > 0, textContent: "No place fits." });
  const maker = source === "SOURCE_MODEL" ? `Model ${modelVersion}` : "Fallback: counting, without a model";
  byId("status").replaceChildren(element("span", {}, maker), element("b", {}, `${ms.toFixed(0)} ms`));
  ranks = new Map(places.map((place, index) => [place.placeId, index]));
}

function movement(place, index) {
  const risen = ranks.get(place.placeId) - index;
  if (!ranks.size || risen === 0) return "";
  const text = Number.isNaN(risen) ? "new" : `${risen > 0 ? "▲" : "▼"} ${Math.abs(risen)}`;
  return element("em", { className: risen < 0 ? "down" : "up" }, text);
}

const away = (meters) => (meters === 0 ? "here" : meters && distance(meters));
const percent = (score) => (score < 0.005 ? "under 1%" : `${Math.round(score * 100)}%`);

function clockText(time) {
  const timeZone = users.get(userId) ?? users.values().next().value;
  const day = { weekday: "short", day: "numeric", month: "short", year: "numeric" };
  return time.toLocaleString(undefined, { ...day, hour: "2-digit", minute: "2-digit", timeZone, timeZoneName: "short" });
}

function offerCategories(places) {
  const select = byId("category");
  const chosen = select.value;
  const names = [...new Set([chosen, ...places.map((place) => place.category)])].filter(Boolean).sort();
  select.replaceChildren(select.options[0], ...names.map((name) => new Option(name, name)));
  select.value = chosen;
}

async function record(listName, fields) {
  const id = userId;
  const windows = await api.publish(listName, { userId, eventTime: now(), ...fields });
  if (id === userId) take(windows);
}

async function checkIn(place) {
  await record("checkIns", { placeId: place.placeId });
  map.clearFound();
  notify(`Checked in at ${place.name || place.placeId}`);
  await refresh();
}

attachSearch(
  async (prefix) => userId ? (await api.suggest({ ...asking(), prefix, limit: 7, location: here()?.location })).suggestions : [],
  async ({ text, placeId, location }) => {
    if (placeId) map.showFound({ placeId, name: text, location }, here());
    else map.clearFound();
    await record("queries", { text, location: here()?.location });
    notify(`Recorded the search “${text}”`);
  },
);

addEventListener("unhandledrejection", (event) => notify(event.reason.message, true));
byId("generated").hidden = !setup.is_generated;
byId("token-field").hidden = !setup.needs_token;
byId("another").hidden = users.size < 2;
byId("users").append(...[...users.keys()].map((id) => new Option(id, id)));
byId("weather").append(...setup.conditions.map((name) => new Option(name, name)));
for (const id of ["weather", "category", "radius", "unvisited"]) byId(id).onchange = () => refresh();

let dragging;
byId("hours").oninput = () => {
  dragging ??= setTimeout(() => {
    dragging = undefined;
    return refresh();
  }, 120);
};
byId("user").onchange = () => byId("user").value && chooseUser(byId("user").value);
byId("token").onchange = () => {
  byId("user").value = api.subjectOfToken() ?? byId("user").value;
  return byId("user").onchange();
};
byId("another").onclick = () => {
  const ids = [...users.keys()];
  return chooseUser(ids[(ids.indexOf(userId) + 1) % ids.length]);
};
if (users.size) chooseUser(users.keys().next().value);
else refresh();
