import { amount, byId, counted, make, note, number, percent, show, since, table, until } from "./elements.js";
import { showMap } from "./map.js";

const EVERY_MS = 2000;
const LISTED = 100;
const dialog = document.querySelector("dialog");
// A token that was typed in stays in this tab. A link's pass only reads, so it may be kept.
const secret = () => sessionStorage.token ?? localStorage.pass;
let nodes = [], turn = 0, detailTurn = 0, timer;

class Refused extends Error {}

async function call(path, options) {
  const headers = secret() ? { Authorization: `Bearer ${secret()}` } : {};
  const response = await fetch(`v1/${path}`, { headers, ...options });
  const body = await response.json();
  if (!response.ok) throw new (response.status === 401 ? Refused : Error)(body.message);
  return body;
}

async function showDetail(title, path, render) {
  const mine = ++detailTurn;
  byId("detail-title").textContent = title;
  show("detail", note("Working it out…"));
  dialog.showModal();
  const parts = await call(path).then(render, (error) => [note(error.message)]);
  if (mine === detailTurn) show("detail", ...parts);
}

function nodeDetail(node) {
  const resources = Object.entries(node.resources).map(([name, total]) =>
    [name, ...[node.allocated[name], node.free[name], total].map((value) => amount(name, value))]);
  const { allocated, free, total } = node.counted_gpu;
  if (total > (node.resources.gpu ?? 0)) resources.push(["gpu, with parts", ...[allocated, free, total].map((value) => amount("gpu", value))]);
  const facts = [
    ["GPU model", node.gpu_model], ["reserved for", node.reserved_for], ["cordoned", node.cordoned && "yes"],
    ["trouble", node.trouble], ["maintenance", node.maintenance && new Date(node.maintenance[0] * 1000).toLocaleString()],
    ...node.taints.map(({ key, value, effect }) => ["taint", `${key}=${value}:${effect}`]),
    ...Object.entries(node.labels).map(([key, value]) => ["label", `${key}=${value}`]),
  ];
  const running = node.running.map((e) => [`${e.application}/${e.group}/${e.index}`,
    (e.devices.length ? e.devices : e.gpus).join(", ") || null, e.gpu ? amount("gpu", e.gpu) : null]);
  const part = (thousandths) => (thousandths ? percent(thousandths / 1000) : null);
  const devices = node.devices.map((d) => [d.id, d.model || null, part(d.ours), part(d.others),
    [d.shareable && "shareable", ...d.taints.map(({ key }) => `taint ${key}`)].filter(Boolean).join(", ") || null]);
  return [
    table(["resource", "ours", "free", "total"], resources),
    make("h3", {}, "Executors"), table(["executor", devices.length ? "devices" : "GPUs", "GPU amount"], running, "None."),
    ...(devices.length ? [make("h3", {}, "Devices"), table(["device", "model", "ours", "others", "notes"], devices)] : []),
    make("h3", {}, "About"), table([], facts.filter(([, value]) => value)),
  ];
}

function histogram({ type, share, nodes: counts }) {
  const columns = counts.map((count, n) =>
    make("div", { title: `${10 * n}-${10 * n + 10}%: ${counted(count, "node")}` }, count ? number(count) : "",
      make("i", { className: "used", style: { height: `${3.2 * count / Math.max(...counts)}rem` } })));
  const ends = ["0%", "50%", "100%"].map((text) => make("span", {}, text));
  return make("figure", {},
    make("figcaption", {}, `${type === "vcore" ? "cpu" : type} `, make("b", {}, percent(share))),
    make("div", { className: "columns" }, ...columns), make("div", { className: "ends soft" }, ...ends));
}

function queueRow(queue) {
  const amounts = (listed) => Object.entries(listed).map(([name, n]) => `${amount(name, n)} ${name}`).join(", ") || null;
  const mark = queue.fair_share ? make("b", { style: { left: percent(queue.fair_share) } }) : "";
  const meter = make("div", { className: "meter free" },
    make("i", { className: "used", style: { width: percent(Math.min(queue.share, 1)) } }), mark);
  const shares = `${percent(queue.share)} / ${percent(queue.fair_share)}`;
  return [queue.name, meter, shares, amounts(queue.guaranteed), amounts(queue.max), number(queue.pending_executors)];
}

function applicationRow(run) {
  const counts = Object.entries(run.counts).map(([state, count]) => `${number(count)} ${state}`).join(", ");
  const awaited = run.ended ? [] : run.after.filter(({ result }) => !result).map(({ application }) => application);
  const after = awaited.length ? `, after ${awaited.length > 2 ? counted(awaited.length, "application") : awaited.join(" and ")}` : "";
  // By its id, since a later run may have its name.
  const why = make("button", { id: `why-${run.id}`, value: run.id, name: run.name, ariaLabel: `Explain ${run.name}` }, "Why?");
  const state = make("span", { className: run.state, title: run.reason ?? "" }, run.state);
  const asks = run.ended ? run.state === "failed" : run.counts.pending;
  return [make("span", { title: run.id }, run.name), state, run.queue, since(run.submitted), counts + after, asks ? why : ""];
}

function render(overview, pages) {
  nodes = overview.nodes;
  show("totals", `${counted(nodes.length, "node")}, ${counted(overview.running, "executor")} running, ${number(overview.waiting)} waiting`);
  show("histograms", ...(nodes.length ? overview.histograms.map(histogram) : [note("No nodes.")]));
  showMap(nodes);
  show("reservations", table(["reserved node", "for", "since", "free within"], overview.reservations.map((r) =>
    [r.node, `${r.application}/${r.group}`, since(r.start), until(r.met_by) ?? "unknown"])));
  show("queues", table(["queue", "", "use / fair", "guaranteed", "max", "waiting"], overview.queues.map(queueRow)));
  const runs = pages.flatMap((page) => page.applications);
  show("applications",
    table(["name", "state", "queue", "age", "executors", ""], runs.map(applicationRow), "None. Add one with: offerkit submit FILE"),
    pages.some((page) => page.next) ? note(`Only the newest ${LISTED} of a state are listed.`) : "");
  show("declined", Object.entries(overview.declined).map(([reason, n]) => `${number(n)} ${reason}`).join(", "));
  show("declines", table(["node", "reason", "count", "ago", "refused for", "application"], overview.declines.map((d) =>
    [d.node, d.reason, number(d.count), since(d.last), until(d.refused_until), d.application]), "None."));
}

function setLink(text, trouble) {
  show("link", text);
  byId("link").className = trouble ? "trouble" : "";
}

function askToSignIn(asking, reason = "") {
  byId("sign-in").hidden = !asking;
  document.querySelector("main").hidden = asking;
  show("refusal", reason);
}

async function update() {
  const mine = ++turn, chosen = byId("state").value;
  clearTimeout(timer);
  try {
    const states = chosen === "live" ? ["pending", "running"] : [chosen];
    const [overview, ...pages] = await Promise.all(
      [call("overview"), ...states.map((state) => call(`applications?state=${state}&limit=${LISTED}`))]);
    if (mine !== turn) return;
    askToSignIn(false);
    render(overview, pages);
    setLink(overview.ready ? "live" : "not connected to the cluster", !overview.ready);
  } catch (error) {
    if (mine !== turn) return;
    if (error instanceof Refused) {
      const known = secret() && "That token or link no longer works.";
      delete sessionStorage.token, delete localStorage.pass;
      setLink(""), show("totals"), askToSignIn(true, known);
      return;
    }
    setLink("the server does not answer; this is what was last seen", true);
  }
  timer = setTimeout(() => document.hidden || update(), EVERY_MS);
}

async function start() {
  const code = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  const refusal = code && await call("sign-in", { method: "POST", body: JSON.stringify({ code }) })
    .then((answer) => void (localStorage.pass = answer.pass), (error) => error.message);
  await update();
  if (refusal) show("refusal", refusal);
}

byId("map").addEventListener("click", ({ target: { value } }) =>
  value && showDetail(value, `nodes/${encodeURIComponent(value)}`, nodeDetail));
byId("applications").addEventListener("click", ({ target: { name, value } }) =>
  value && showDetail(name, `applications/${encodeURIComponent(name)}/explain?id=${encodeURIComponent(value)}`,
    ({ text }) => text.split("\n").map((line) => make("pre", {}, line))));
byId("node-filter").addEventListener("input", () => showMap(nodes));
byId("state").addEventListener("change", update);
byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.token = event.target.querySelector("input").value.trim();
  event.target.reset();
  update();
});
document.addEventListener("visibilitychange", () => document.hidden || update());
addEventListener("hashchange", start);
start();
