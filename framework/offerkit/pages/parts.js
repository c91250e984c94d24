// What several pages are made of.
import { change, changed, link } from "./address.js";
import { html, useEffect, useRef } from "./view.js";

const SHORT_NAME = 16; // Characters, up to which it does not wrap at all.
const TYPING_MS = 200;
const CLOCK = new Intl.DateTimeFormat("sv", { dateStyle: "short", timeStyle: "medium" });
const ZONE = new Intl.DateTimeFormat("en", { timeZoneName: "short" });

export const naturally = new Intl.Collator("en", { numeric: true }).compare;
export const number = (value) => value.toLocaleString("en");
export const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
// A moment of the server's clock, in the reader's time zone.
export const moment = (seconds) => CLOCK.format(seconds * 1000);
export const zoned = (seconds) => `${moment(seconds)} ${ZONE.formatToParts(seconds * 1000).at(-1).value}`;
export const joined = (parts, between = ", ") => parts.map((part, n) => [n ? between : "", part]);

// A name is never cut short, and wraps only after one of its own separators.
export const words = (name) => (name.length > SHORT_NAME ? name.split(/(?<=[-._/:=,])(?=[^-._/:=,])/) : [name]);
export const Name = ({ of }) =>
  html`<span class=${of.length > SHORT_NAME ? "name" : "name short"}>${words(of).map((word, n) => html`${n > 0 && html`<wbr />`}${word}`)}</span>`;

export const To = ({ kind, name, text = name, values, title }) =>
  html`<a href=${link(kind, name, values)} title=${title}><${Name} of=${text} /></a>`;
// By its id, since a later run may have its name.
export const ToRun = ({ run }) => html`<${To} kind="applications" name=${run.id} text=${run.name} title=${run.id} />`;
export const ToNode = ({ name }) => html`<${To} kind="nodes" name=${name} />`;
export const ToQueue = ({ name }) => html`<${To} kind="queues" name=${name} />`;
export const ToOwner = ({ name }) => (name ? html`<${To} kind="applications" text=${name} values=${{ owner: name }} />` : "-");

export const Note = ({ children }) => html`<p class="soft">${children}</p>`;

export const Section = ({ title, hint, controls, children }) => html`
  <section aria-label=${title} tabindex="-1">
    <div class="bar">
      <h2>${title}${hint && html` <span class="soft">${hint}</span>`}</h2>
      ${controls && html`<div class="controls">${controls}</div>`}
    </div>
    ${children}
  </section>`;

const isBlank = (cell) => cell == null || cell === "" || cell === false;

// `columns` has a function for each heading. One that is blank in every row is left out.
export function Table({ rows, columns, keyOf, empty = "None." }) {
  if (!rows.length) return empty && html`<${Note}>${empty}<//>`;
  const cells = rows.map((row) => Object.values(columns).map((cellOf) => cellOf(row)));
  const shown = Object.keys(columns).map((title, n) => [title, n]).filter(([, n]) => !cells.every((row) => isBlank(row[n])));
  return html`<div class="wide"><table>
    <thead><tr>${shown.map(([title]) => html`<th key=${title} scope="col">${title}</th>`)}</tr></thead>
    <tbody>${rows.map((row, place) => html`<tr key=${keyOf(row)}>${shown.map(([title, n]) =>
      html`<td key=${title} data-title=${title} class=${isBlank(cells[place][n]) ? "blank" : null}><div>${cells[place][n]}</div></td>`)}</tr>`)}
    </tbody>
  </table></div>`;
}

export const Facts = ({ of }) => html`<dl class="facts">${Object.entries(of).map(([title, value]) =>
  !isBlank(value) && html`<div key=${title}><dt>${title}</dt><dd>${value}</dd></div>`)}</dl>`;

export const pairs = (labels) => {
  const shown = Object.entries(labels).map(([key, value]) => html`<${Name} of=${`${key}=${value}`} />`);
  return shown.length > 0 && joined(shown);
};

export function Pager({ paging: { page, pages, first, last, total } }) {
  // A step that leads nowhere stays a link, so that the keyboard keeps its place.
  const step = (text, to) => html`<a href=${changed({ page: to > 1 ? to : null })} aria-disabled=${to === page}>${text}</a>`;
  return pages > 1 && html`<nav class="pager" aria-label="Pages">
    <span>${number(first)} to ${number(last)} of ${number(total)}</span>
    ${step("First", 1)}${step("Previous", Math.max(page - 1, 1))}${step("Next", Math.min(page + 1, pages))}${step("Last", pages)}
  </nav>`;
}

// `choices` are pairs of a value and its text. The `usual` value is left out of the address.
export function Choice({ title, name, value, choices, usual = "" }) {
  const chosen = value ?? usual, all = choices.some(([each]) => each === chosen) ? choices : [...choices, [chosen, chosen]];
  const choose = ({ target }) => change({ [name]: target.value === usual ? null : target.value });
  return html`<label>${title} <select name=${name} value=${chosen} onChange=${choose}>
    ${all.map(([each, text]) => html`<option key=${each} value=${each}>${text}</option>`)}
  </select></label>`;
}

export const plain = (values) => values.map((value) => [value, value]);

export function Search({ title, value = "" }) {
  const input = useRef(), timer = useRef(), written = useRef();
  // The address only overrules what was typed if something else has changed it, as Back does.
  useEffect(() => void (value === written.current || (input.current.value = written.current = value)), [value]);
  useEffect(() => () => clearTimeout(timer.current), []);
  function write() {
    const replace = Boolean(written.current);
    written.current = input.current.value;
    change({ search: written.current || null }, { replace });
  }
  const typed = () => (clearTimeout(timer.current), (timer.current = setTimeout(write, TYPING_MS)));
  return html`<input ref=${input} type="search" maxlength="300" aria-label=${title} placeholder=${title} onInput=${typed} />`;
}

const width = (share) => `${100 * Math.min(share, 1)}%`;

export const Meter = ({ ours, others = 0, mark }) => html`<div class="meter free" aria-hidden="true">
  <i class="used" style=${{ width: width(ours) }} /><i class="others" style=${{ width: width(others) }} />
  ${mark > 0 && html`<b style=${{ left: width(mark) }} />`}
</div>`;

export const State = ({ of, trouble }) =>
  html`<span class=${`state ${trouble ? "failed" : of}`}>${of}${trouble && `, ${trouble}`}</span>`;

// For a part of a page that is asked for by itself, and so has an age of its own.
export function AsOf({ answer: { data, failure, late } }) {
  const trouble = late ? "The server is slow to answer." : failure && (failure.error.status_code ? `${failure.error.message}.` : "The server does not answer.");
  const age = data ? `As of ${moment(data.server.now)}.` : !trouble && "Working it out…";
  return html`<p class=${trouble ? "failed" : "soft"}>${trouble} ${age}</p>`;
}

export function Events({ data: { events, older_events }, current }) {
  const run = (id, name) => id && id !== current && html`<${ToRun} run=${{ id, name }} />`;
  const columns = {
    time: (event) => html`<time>${moment(event.time)}</time>`,
    event: (event) => html`<span class="state">${event.kind}</span>`,
    message: (event) => event.message,
    see: (event) => {
      const runs = [run(event.run, event.application), run(event.preemptor_run, event.preemptor)].filter(Boolean);
      return runs.length > 0 && joined(runs);
    },
  };
  return html`<${Section} title="Events">
    <${Table} rows=${events} columns=${columns} keyOf=${(event) => event.sequence} />
    ${older_events && html`<${Note}>For the older ones: <code>${older_events}</code><//>`}
  <//>`;
}
