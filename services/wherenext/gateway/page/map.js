// Everything that is drawn on the map. Leaflet takes a string as HTML, so it is given elements.

import { byId, distance, dotted, element, opening } from "./dom.js";

const TRAIL = "#d9730d";
const FOUND = "#7c3aed";
const CLEAR_OF_CONTROLS = { paddingTopLeft: [40, 90], paddingBottomRight: [70, 70], maxZoom: 16 };
const BELOW_THE_SEARCH = { autoPanPaddingTopLeft: [10, 70] };

// JSON leaves out a coordinate that is 0.
const position = ({ latitude = 0, longitude = 0 }) => [latitude, longitude];
const nameOf = (place) => place.name || place.placeId;

export class CityMap {
  constructor(setup, onCheckIn) {
    this.onCheckIn = onCheckIn;
    this.map = L.map("map", { zoomControl: false, zoomSnap: 0.25 }).setView([30, 0], 2);
    L.control.zoom({ position: "bottomright" }).addTo(this.map);
    L.control.scale({ imperial: false }).addTo(this.map);
    this.map.attributionControl.setPrefix(credit({ text: "Leaflet", url: "https://leafletjs.com" }));
    if (setup.weather_credit) this.map.attributionControl.addAttribution(credit(setup.weather_credit));
    [this.around, this.trail, this.ranked, this.found] = [1, 2, 3, 4].map(() => L.layerGroup().addTo(this.map));

    const tiles = L.tileLayer(setup.tiles_url, { attribution: credit(setup.tiles_credit), maxZoom: 19 });
    const toggle = byId("tiles");
    toggle.onchange = () => (toggle.checked ? tiles.addTo(this.map) : tiles.remove());
    toggle.checked = setup.shows_tiles;
    toggle.onchange();
  }

  // `trail` is oldest first, and ends where the user is.
  draw(around, trail, ranked) {
    for (const layer of [this.around, this.trail, this.ranked]) layer.clearLayers();
    for (const place of around) {
      const style = { radius: 5, color: "#fff", weight: 1, fillColor: "#8da0b0", fillOpacity: 0.9 };
      this.#add(L.circleMarker(position(place.location), { ...style, className: "place" }), place, this.around);
    }
    trail.forEach((place, step) => {
      const opacity = 0.25 + (0.6 * (step + 1)) / trail.length;
      const at = position(place.location);
      if (step) {
        const line = { color: TRAIL, weight: 3, opacity, interactive: false };
        L.polyline([position(trail[step - 1].location), at], line).addTo(this.trail);
      }
      const style = { radius: 6, color: "#fff", weight: 2, fillColor: TRAIL, fillOpacity: 1 };
      this.#add(L.circleMarker(at, { ...style, className: "visit" }), place, this.trail);
    });
    if (trail.length) {
      const icon = L.divIcon({ className: "here", iconSize: [20, 20] });
      this.#add(L.marker(position(trail.at(-1).location), { icon }), trail.at(-1), this.trail);
    }
    this.pins = ranked.map((place, index) => {
      const html = element("span", {}, element("b", {}, `${index + 1}`));
      const icon = L.divIcon({ className: "pin", html, iconSize: [30, 30], iconAnchor: [15, 36] });
      const options = { icon, zIndexOffset: 1000 - 50 * index, title: nameOf(place), riseOnHover: true };
      return this.#add(L.marker(position(place.location), options), place, this.ranked);
    });
  }

  // It moves only if some of the places are out of sight, unless `always`.
  show(places, always = false) {
    if (!places.length) return;
    const bounds = L.latLngBounds(places.map((place) => position(place.location)));
    if (always || !this.map.getBounds().contains(bounds)) {
      this.map.fitBounds(bounds, { ...CLEAR_OF_CONTROLS, animate: !always });
    }
  }

  point(index) {
    this.pins[index].openPopup();
  }

  clearFound() {
    this.found.clearLayers();
  }

  showFound(place, from) {
    this.clearFound();
    const at = position(place.location);
    const icon = L.divIcon({ className: "found", iconSize: [20, 20] });
    const label = element("span", {}, nameOf(place));
    if (from) {
      const line = { color: FOUND, weight: 4, dashArray: "2 8", className: "way", interactive: false };
      L.polyline([position(from.location), at], line).addTo(this.found);
      label.append(element("b", {}, ` ${distance(this.map.distance(position(from.location), at))}`));
    }
    const marker = this.#add(L.marker(at, { icon, zIndexOffset: 2000 }), place, this.found);
    marker.unbindTooltip().bindTooltip(label, { permanent: true, direction: "auto", offset: [14, 0] });
    this.show(from ? [from, place] : [place]);
  }

  #add(marker, place, layer) {
    const checkIn = () => {
      this.map.closePopup();
      this.onCheckIn(place);
    };
    const card = () =>
      element(
        "div",
        { className: "card" },
        element("strong", {}, nameOf(place)),
        element("span", {}, dotted(place.category, place.brand)),
        element("span", {}, place.address ?? ""),
        opening(place, place.openingHours),
        element("button", { className: "primary", onclick: checkIn }, "Check in here"),
      );
    return marker.bindTooltip(element("span", {}, nameOf(place))).bindPopup(card, BELOW_THE_SEARCH).addTo(layer);
  }
}

function credit({ text, url }) {
  return element("a", { href: url, target: "_blank", rel: "noopener" }, text).outerHTML;
}
