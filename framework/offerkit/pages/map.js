// One link for each node. Its GPUs are a background, so 5,000 nodes are 5,000 elements.
import { link } from "./address.js";
import { Choice, counted, moment, Name, naturally, Note, number, plain, Search, Section, words } from "./parts.js";
import { html, useMemo, useState } from "./view.js";

const DENSE_ABOVE = 120;
const sum = (amounts) => amounts.reduce((total, each) => total + each, 0);
const is = (state) => (node) => node.states.includes(state);
const isShut = (node) => is("closed")(node) || is("set aside")(node);
const isUnknown = (node) => node.offered === 0;

const FILTERS = new Map([
  ...["closed", "cordoned", "maintenance", "not ready", "unreachable", "set aside", "tainted"].map((state) => [state, is(state)]),
  ["reserved", (node) => node.reservedFor],
  ["GPUs of others", (node) => node.others.length],
  ["a free GPU", (node) => !isShut(node) && !isUnknown(node) && !node.reservedFor && node.ours.some((taken, n) => !taken && !node.others[n])],
]);

const KEYS = [["used", "GPU in use"], ["others", "of others"], ["free", "free"], ["second", "CPU"], ["held", "reserved"], ["closed", "closed or set aside"], ["tainted", "tainted"]];

function stripes(shares, colour, gap, others = []) {
  const width = 100 / shares.length;
  const stops = shares.map((share, n) => {
    const upTo = (part) => `0 ${(n + Math.min(part / 1000, 1) * (1 - gap)) * width}%`;
    const theirs = others[n] ? `var(--others) ${upTo(share + others[n])}, ` : "";
    return `${colour} ${upTo(share)}, ${theirs}var(--free) ${upTo(1000)}, transparent 0 ${(n + 1) * width}%`;
  });
  return shares.length ? `linear-gradient(90deg, ${stops})` : "none";
}

function drawTile(node, isDense, isStop) {
  const { name, states, ours, cpu, reservedFor, others, offered } = node;
  const facts = [
    ours.length && `${sum(ours) / 1000} of ${ours.length} GPUs`, others.length && `others have ${sum(others) / 1000}`,
    `${cpu}% of CPU`, reservedFor && `reserved for ${reservedFor}`, ...states,
    isUnknown(node) ? "others' use is not known" : offered && `as offered at ${moment(offered)}`,
  ];
  const text = `${name}: ${facts.filter(Boolean).join(", ")}`;
  const look = isShut(node) ? "closed" : reservedFor ? "held" : is("tainted")(node) ? "tainted" : null;
  const style = { "--gpus": stripes(ours, "var(--used)", 0.16, others), "--cpu": stripes([10 * cpu], "var(--second)", 0) };
  return html`<a href=${link("nodes", name)} data-node=${name} class=${look} style=${style} data-unknown=${isUnknown(node) || null} title=${text} aria-label=${text} tabindex=${isStop ? 0 : -1}>
    ${!isDense && html`<${Name} of=${name} />`}
  </a>`;
}

const Tile = ({ node, isDense, isStop }) => useMemo(() => drawTile(node, isDense, isStop), [JSON.stringify(node), isDense, isStop]);

// The nearest tile of the next row up or down, which may be in another group.
function beyond(tiles, place, step) {
  const from = tiles[place].getBoundingClientRect();
  let best, row;
  for (let n = place + step; tiles[n]; n += step) {
    const { top, left } = tiles[n].getBoundingClientRect(), off = Math.abs(left - from.left);
    if (top === from.top) continue;
    if (top !== (row ??= top)) break;
    if (!best || off < best.off) best = { n, off };
  }
  return best?.n;
}

function move(event) {
  const tiles = [...event.currentTarget.querySelectorAll("a")], place = tiles.indexOf(event.target);
  const to = {
    ArrowLeft: () => place - 1, ArrowRight: () => place + 1, Home: () => 0, End: () => tiles.length - 1,
    ArrowUp: () => beyond(tiles, place, -1), ArrowDown: () => beyond(tiles, place, 1),
  }[event.key];
  if (!to || place < 0 || event.altKey || event.metaKey) return;
  event.preventDefault();
  tiles[to()]?.focus();
}

// Nodes that lack the label come last.
function inGroups(nodes) {
  const sorted = nodes.toSorted((a, b) => naturally(a.name, b.name));
  return [...Map.groupBy(sorted, (node) => node.group)].sort(([a], [b]) => (a === null) - (b === null) || naturally(a, b));
}

function Heading({ label, value, nodes }) {
  const total = sum(nodes.map((node) => node.ours.length)), taken = sum(nodes.map((node) => sum(node.ours) + sum(node.others)));
  const unknown = sum(nodes.filter(isUnknown).map((node) => node.ours.length - sum(node.ours) / 1000));
  return html`<h3>
    ${value === null ? `no ${label}` : html`<${Name} of=${value} />`}${" "}
    ${total > 0 && html`<span class="soft">${number(taken / 1000)} of ${counted(total, "GPU")} taken${unknown > 0 && `, ${number(unknown)} not known`}</span>`}
  </h3>`;
}

export function NodeMap({ data, values }) {
  const [visited, setVisited] = useState();
  const all = data.nodes.map(([name, states, ours, cpu, reservedFor, others, group, offered]) =>
    ({ name, states, ours, cpu, reservedFor, others, group, offered }));
  const wanted = values.search?.trim().toLowerCase() ?? "";
  const inGroup = wanted ? all.filter(({ group }) => group?.toLowerCase() === wanted) : [];
  const named = inGroup.length ? inGroup : all.filter(({ name }) => name.toLowerCase().includes(wanted));
  const nodes = named.filter(FILTERS.get(values.state) ?? (() => !values.state));
  const groups = inGroups(nodes), isDense = nodes.length > DENSE_ABOVE;
  // The map is one stop for the Tab key.
  const stop = nodes.some(({ name }) => name === visited) ? visited : groups[0]?.[1][0].name;
  const widest = isDense ? 0 : Math.max(0, ...nodes.flatMap(({ name }) => words(name).map((word) => word.length)));

  const keys = all.some(isUnknown) ? [...KEYS, ["unknown", "not known"]] : KEYS;
  const states = [...FILTERS].map(([state, has]) => [state, `${state} (${number(named.filter(has).length)})`]);
  const controls = html`
    <${Search} title="Filter by name" value=${values.search} />
    <${Choice} title="State" name="state" value=${values.state} choices=${[["", "any"], ...states]} />
    <${Choice} title="Group by" name="group" value=${values.group ?? data.group} choices=${[["", "nothing"], ...plain(data.groups)]} usual=${null} />`;
  return html`<${Section} title="Nodes" hint=${nodes.length < all.length && `${number(nodes.length)} of ${number(all.length)}`} controls=${controls}>
    <p class="soft keys">${keys.map(([look, text]) => html`<span><span class=${`key ${look}`} />${text}</span>`)}</p>
    <div id="map" class=${[isDense && "dense", data.group && "grouped"].filter(Boolean).join(" ")} style=${{ "--widest": `${widest + 3}ch` }}
      role="group" aria-label="Nodes; the arrow keys move between them" onKeyDown=${move} onFocusIn=${({ target }) => setVisited(target.dataset.node)}>
      ${groups.map(([value, members]) => html`<div key=${`${value}`}>
        ${data.group && html`<${Heading} label=${data.group} value=${value} nodes=${members} />`}
        <div class="tiles">${members.map((node) => html`<${Tile} key=${node.name} node=${node} isDense=${isDense} isStop=${node.name === stop} />`)}</div>
      </div>`)}
    </div>
    ${data.offers && html`<${Note}>${data.offers}<//>`}
    ${!nodes.length && html`<${Note}>${all.length ? "None matches." : "No nodes."}<//>`}
  <//>`;
}
