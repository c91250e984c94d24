// One button for each node. Its GPUs are a background, so 5,000 nodes are 5,000 elements.
import { byId, make } from "./elements.js";

const DENSE_ABOVE = 120;
const naturally = new Intl.Collator("en", { numeric: true }).compare;
const tiles = new Map();
const map = byId("map");

function stripes(shares, colour, gap, others = []) {
  const width = 100 / shares.length;
  const stops = shares.map((share, n) => {
    const upTo = (part) => `0 ${(n + Math.min(part, 1) * (1 - gap)) * width}%`;
    const theirs = others[n] ? `var(--others) ${upTo(share + others[n])}, ` : "";
    return `${colour} ${upTo(share)}, ${theirs}var(--free) ${upTo(1)}, transparent 0 ${(n + 1) * width}%`;
  });
  return shares.length ? `linear-gradient(90deg, ${stops})` : "none";
}

function paint(tile, [name, open, gpus, cpu, reservedFor, others]) {
  const [used, theirs] = [gpus, others].map((listed) => listed.reduce((sum, each) => sum + each, 0) / 1000);
  const facts = [gpus.length && `${used} of ${gpus.length} GPUs`, theirs && `others have ${theirs}`, `${cpu}% of CPU`];
  const shares = (listed) => listed.map((each) => each / 1000);
  facts.push(reservedFor && `reserved for ${reservedFor}`, !open && "closed");
  tile.title = tile.ariaLabel = `${name}: ${facts.filter(Boolean).join(", ")}`;
  tile.className = reservedFor ? "held" : open ? "" : "closed";
  tile.style.setProperty("--gpus", stripes(shares(gpus), "var(--used)", 0.16, shares(others)));
  tile.style.setProperty("--cpu", stripes([cpu / 100], "var(--second)", 0));
}

export function showMap(all) {
  const wanted = byId("node-filter").value.trim().toLowerCase();
  const nodes = all.filter(([name]) => name.toLowerCase().includes(wanted));
  nodes.sort(([a], [b]) => naturally(a, b));
  const names = new Set(nodes.map(([name]) => name));
  for (const [name, { tile }] of tiles) {
    if (!names.has(name)) tiles.delete(name), tile.remove();
  }
  let next = map.firstChild;
  for (const node of nodes) {
    const [name] = node, state = JSON.stringify(node);
    if (!tiles.has(name)) tiles.set(name, { tile: make("button", { value: name, tabIndex: -1 }, name) });
    const known = tiles.get(name);
    if (known.state !== state) paint(known.tile, node), (known.state = state);
    if (known.tile === next) next = next.nextSibling;
    else map.insertBefore(known.tile, next);
  }
  map.classList.toggle("dense", nodes.length > DENSE_ABOVE);
  byId("no-nodes").hidden = nodes.length > 0;
  if (map.firstChild && !map.querySelector('[tabindex="0"]')) map.firstChild.tabIndex = 0;
}

// The map is one stop for the Tab key.
map.addEventListener("focusin", ({ target }) => {
  map.querySelector('[tabindex="0"]')?.setAttribute("tabindex", -1);
  target.tabIndex = 0;
});

map.addEventListener("keydown", (event) => {
  const all = [...map.children], place = all.indexOf(event.target);
  const columns = getComputedStyle(map).gridTemplateColumns.split(" ").length;
  const moves = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns };
  const move = { ...moves, Home: -place, End: all.length - 1 - place }[event.key];
  if (move === undefined) return;
  event.preventDefault();
  all[place + move]?.focus();
});
