// The frame around the pages: which one is shown, who is signed in, and whether it is live.
import { link, useAddress, useScrollPlace } from "./address.js";
import { forgetSecrets, route, secret, useAnswer } from "./api.js";
import { Application } from "./application.js";
import { Applications } from "./applications.js";
import { Banner, Liveness } from "./banner.js";
import { Node } from "./node.js";
import { Nodes, Overview } from "./overview.js";
import { Events, Note, Section } from "./parts.js";
import { Queue, Queues } from "./queues.js";
import { followLink, SignIn } from "./sign-in.js";
import { html, render, useEffect, useState } from "./view.js";

// Each page has its component, its route, and the values of the address that the route takes.
const KINDS = new Map([
  ["", { title: "Overview", list: [Overview, "", "group"] }],
  ["applications", {
    title: "Applications",
    list: [Applications, "applications", "search", "owner", "queue", "state", "sort", "page"],
    one: [Application, "application", "state", "only", "page"],
  }],
  ["nodes", { title: "Nodes", list: [Nodes, "", "group"], one: [Node, "node"] }],
  ["queues", { title: "Queues", list: [Queues, "queues"], one: [Queue, "queue", "page"] }],
]);

const Missing = ({ data }) => html`
  <${Section} title="Not found"><${Note}>${data.missing ?? "There is no such page"}.<//><//>
  ${data.events?.length > 0 && html`<${Events} data=${data} />`}`;

function pageAt({ kind, name, values }) {
  const [Page, routeName, ...taken] = KINDS.get(kind)?.[name ? "one" : "list"] ?? [Missing, "server"];
  const asked = Object.fromEntries(taken.map((key) => [key, values[key]]));
  return { Page, page: route(routeName, { name }), path: route(routeName, { name, ...asked }) };
}

// Whether a path asks for this page, with whatever further values.
const isOf = (page, path = "") => path === page || path.startsWith(page + (page.includes("?") ? "&" : "?"));

function Header({ kind, children }) {
  const tabs = [...KINDS].map(([each, { title }]) => html`<a href=${link(each)} aria-current=${each === kind ? "page" : null}>${title}</a>`);
  return html`<header><h1>offerkit</h1><nav aria-label="Pages of the dashboard">${tabs}</nav><div class="controls">${children}</div></header>`;
}

function Dashboard({ refusal, restart }) {
  const address = useAddress(), { Page, page, path } = pageAt(address);
  const answer = useAnswer(path), { data, failure } = answer;
  const [signingIn, setSigningIn] = useState(false);
  const isRefused = failure?.error.status_code === 401;
  // The rows of another filter or page stand in for a moment, but not if no answer is coming.
  const isAnswered = answer.path === path || (isOf(page, answer.path) && !failure && !answer.late);
  const isShown = isAnswered && !isRefused && !signingIn;
  const title = address.name ? (isShown && data.name) || address.name : KINDS.get(address.kind)?.title;

  useScrollPlace(link(address.kind, address.name), isShown);
  useEffect(() => void (document.title = [title, "offerkit"].filter(Boolean).join(" · ")), [title]);
  useEffect(() => {
    if (!isRefused || !failure.token) return;
    if (failure.token === sessionStorage.token) delete sessionStorage.token;
    if (failure.token === localStorage.pass) delete localStorage.pass;
    restart("That token or link no longer works.");
  }, [failure]);

  const signIn = () => setSigningIn(true), user = data?.server.user;
  const Shown = data?.missing ? Missing : Page;
  return html`
    <${Header} kind=${address.kind}>
      ${!isRefused && html`<${Liveness} answer=${answer} path=${path} />`}
      ${!isRefused && data && (user ? html`<span class="soft">${user}</span>` : html`<button onClick=${signIn}>Use a token</button>`)}
      ${secret() && html`<button onClick=${() => (forgetSecrets(), restart())}>Sign out</button>`}
    <//>
    ${!isRefused && html`<${Banner} answer=${answer} />`}
    <main>
      ${(isRefused || signingIn) && html`<${SignIn} refusal=${refusal} done=${() => restart()} cancel=${!isRefused && (() => setSigningIn(false))} />`}
      ${isShown && html`<${Shown} key=${page} data=${data} values=${address.values} signIn=${signIn} />`}
    </main>`;
}

let sessions = 0;

// A new key drops all that the last reader was shown.
function restart(refusal) {
  render(html`<${Dashboard} key=${sessions++} refusal=${refusal} restart=${restart} />`, document.getElementById("dashboard"));
}

// Another tab has signed out, or may have while this one was kept for Back.
addEventListener("storage", ({ key }) => key === "signedOut" && restart());
addEventListener("pageshow", ({ persisted }) => persisted && restart());
addEventListener("hashchange", () => /^#[^/]/.test(location.hash) && followLink().then(restart));
followLink().then(restart);
