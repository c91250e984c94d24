// Elements are built here and never parsed from text, so users' names cannot become markup.

export const byId = (id) => document.getElementById(id);

export function make(tag, { style, ...properties }, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  Object.assign(element.style, style);
  element.append(...children.map((child) => child ?? "-"));
  return element;
}

export const note = (text) => make("p", { className: "soft" }, text);

export function table(header, rows, empty) {
  if (!rows.length) return empty ? note(empty) : "";
  const line = (tag, cells) => make("tr", {}, ...cells.map((cell) => make(tag, {}, cell)));
  return make("table", {}, line("th", header), ...rows.map((row) => line("td", row)));
}

// An update leaves alone what has not changed, and keeps the keyboard's place in what has.
export function show(id, ...children) {
  const target = byId(id), fresh = make("div", {}, ...children);
  if (fresh.innerHTML === target.innerHTML) return;
  const focused = target.contains(document.activeElement) && document.activeElement.id;
  target.replaceChildren(...fresh.childNodes);
  if (focused) byId(focused)?.focus({ preventScroll: true });
}

export const number = (value) => value.toLocaleString("en");
export const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.round(100 * share)}%`;

export function duration(seconds) {
  const [unit, size] = [["d", 86400], ["h", 3600], ["m", 60]].find(([, n]) => seconds >= 2 * n) ?? ["s", 1];
  return `${Math.max(Math.floor(seconds / size), 0)}${unit}`;
}

export const since = (moment) => duration(Date.now() / 1000 - moment);
export const until = (moment) => (moment > Date.now() / 1000 ? duration(moment - Date.now() / 1000) : null);

export function amount(name, value) {
  if (name === "cpu" || name === "gpu") return number(value / 1000);
  return value >= 2 ** 20 ? `${number(Math.round(value / 2 ** 30 * 10) / 10)}Gi` : number(value);
}
