// Names and queries are users' text, so they reach the page only as text nodes.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function distance(meters) {
  return meters < 995 ? `${Math.round(meters / 10) * 10} m` : `${(meters / 1000).toFixed(1)} km`;
}

// Open or Closed, and then the text. `isOpen` is absent where the hours do not say.
export function opening({ isOpen }, text = "") {
  const line = element("span", { className: "opening" }, text);
  if (isOpen !== undefined) {
    line.prepend(element("b", { className: isOpen ? "open" : "closed" }, isOpen ? "Open" : "Closed"), text && " · ");
  }
  return line;
}

export const dotted = (...parts) => parts.filter(Boolean).join(" · ");

let hiding;

export function notify(text, isError = false) {
  const notice = byId("notice");
  Object.assign(notice, { textContent: text, hidden: false, className: isError ? "error" : "" });
  clearTimeout(hiding);
  hiding = setTimeout(() => (notice.hidden = true), isError ? 10000 : 4000);
}
