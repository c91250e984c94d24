// The first page, and that of all nodes.
import { link } from "./address.js";
import { idOf, RUN_COLUMNS } from "./applications.js";
import { NodeMap } from "./map.js";
import { counted, naturally, Note, number, Section, Table, To, ToNode } from "./parts.js";
import { Queues } from "./queues.js";
import { html } from "./view.js";

function Histogram({ type, percent, nodes: counts }) {
  const columns = counts.map((count, n) => html`<div title=${`${10 * n}-${10 * n + 10}%: ${counted(count, "node")}`}>
    ${count > 0 && number(count)}<i class="used" style=${{ height: `${3.2 * count / Math.max(...counts)}rem` }} />
  </div>`);
  return html`<figure>
    <figcaption>${type === "vcore" ? "cpu" : type} <b>${percent}</b></figcaption>
    <div class="columns">${columns}</div>
    <div class="ends soft"><span>0%</span><span>50%</span><span>100%</span></div>
  </figure>`;
}

function LongestWaiting({ data: { longest_waiting: runs, in_line } }) {
  const { name, state, owner, queue, wait, executors } = RUN_COLUMNS;
  const all = html`<a href=${link("applications", null, { state: "waiting", sort: "wait" })}>All ${number(in_line)} in line</a>`;
  return html`<${Section} title="Waiting longest" controls=${in_line > runs.length && all}>
    <${Table} rows=${runs} columns=${{ name, state, owner, queue, wait, executors }} keyOf=${idOf} empty="Nobody is in line." />
  <//>`;
}

const RESERVATION_COLUMNS = {
  node: (row) => html`<${ToNode} name=${row.node} />`,
  for: (row) => html`<${To} kind="applications" name=${row.application} text=${`${row.application}/${row.group}`} />`,
  since: (row) => row.since,
  "free within": (row) => row.free,
  remark: (row) => row.kept && "kept until it starts",
};

function Reservations({ data: { reservations } }) {
  const rows = reservations.toSorted((a, b) => naturally(a.application, b.application) || naturally(a.node, b.node));
  return html`<${Section} title="Reservations">
    <div class="scroll"><${Table} rows=${rows} columns=${RESERVATION_COLUMNS} keyOf=${(row) => `${row.node} ${row.kept}`} /></div>
  <//>`;
}

const DECLINE_COLUMNS = {
  node: (row) => html`<${ToNode} name=${row.node} />`,
  reason: (row) => html`<span class="state">${row.reason}</span>`,
  count: (row) => number(row.count),
  ago: (row) => row.ago,
  "refused for": (row) => row.refused,
  application: ({ application }) => application && html`<${To} kind="applications" name=${application} />`,
};

function Declines({ data: { declined, declines } }) {
  const totals = Object.entries(declined).map(([reason, count]) => `${number(count)} ${reason}`).join(", ");
  return html`<${Section} title="Declined offers" hint=${totals}>
    <div class="scroll"><${Table} rows=${declines} columns=${DECLINE_COLUMNS} keyOf=${(row) => `${row.node} ${row.reason}`} /></div>
  <//>`;
}

function totals({ nodes, running, waiting, held_back }) {
  const held = held_back ? `, ${number(held_back)} held back` : "";
  return `${counted(nodes.length, "node")}, ${counted(running, "executor")} running, ${number(waiting)} waiting${held}`;
}

export const Overview = ({ data, values }) => html`
  <${Section} title="Utilisation" hint="nodes, by how much of each resource offerkit's executors take" controls=${html`<span id="totals">${totals(data)}</span>`}>
    <div id="histograms">${data.histograms.map((each) => html`<${Histogram} key=${each.type} ...${each} />`)}</div>
    ${!data.nodes.length && html`<${Note}>No nodes.<//>`}
  <//>
  <${LongestWaiting} data=${data} />
  <div class="short-map"><${NodeMap} data=${data} values=${values} /></div>
  <${Queues} data=${data} />
  <div class="pair"><${Reservations} data=${data} /><${Declines} data=${data} /></div>`;

export const Nodes = ({ data, values }) => html`<${NodeMap} data=${data} values=${values} /><${Reservations} data=${data} />`;
