// The page of one run.
import { changed, link } from "./address.js";
import { route, useAnswer } from "./api.js";
import { RunState, waitOf } from "./applications.js";
import { Log } from "./log.js";
import {
  AsOf, Choice, counted, Events, Facts, moment, Name, Note, number, Pager, pairs, Section, State, Table, ToNode, ToOwner, ToQueue, ToRun,
} from "./parts.js";
import { html } from "./view.js";

// An explanation runs the scheduler forward on a copy of its state, which may take seconds.
const EXPLAINING = { every: 5000, atLeastEvery: 30000, lateAfter: 10000 };

function Summary({ run }) {
  const rules = Object.entries(run.topology ?? {}).map((pair) => pair.join(" ")).join(", ");
  const groups = run.groups.map(({ name, count, each, terms }) =>
    html`<div key=${name}>${[`${name}: ${number(count)}${each && ` × ${each}`}`, terms].filter(Boolean).join("; ")}</div>`);
  return html`<section aria-label="Summary" tabindex="-1">
    <h2 class="title"><${Name} of=${run.name} /> <${RunState} run=${run} /></h2>
    ${run.reason && html`<p class=${run.state === "failed" ? "failed" : ""}>${run.reason}</p>`}
    ${run.unhealthy && html`<p class="failed">It keeps crashing. Those executors come first below.</p>`}
    <${Facts} of=${{
      owner: html`<${ToOwner} name=${run.owner} />`,
      queue: html`<${ToQueue} name=${run.queue} />`,
      priority: run.priority,
      submitted: `${moment(run.submitted)}, ${run.age} ago`,
      wait: waitOf(run),
      started: run.started && moment(run.started),
      ended: run.ended && moment(run.ended),
      elapsed: run.elapsed,
      executors: run.counts,
      groups: groups.length > 0 && groups,
      topology: rules,
      labels: pairs(run.labels),
      id: html`<${Name} of=${run.id} /> (<a href=${link("applications", null, { search: `"${run.name}"` })}>other runs</a>)`,
    }} />
  </section>`;
}

function Why({ run }) {
  const answer = useAnswer(route("explanation", { run: run.id }), { ...EXPLAINING, key: `${run.state} ${run.waiting}` });
  return html`<${Section} title="Why it waits">
    ${answer.data?.paragraphs.map(([sentence, facts]) => html`
      <p>${sentence}</p>
      ${facts.length > 0 && html`<dl class="why">${facts.map(([label, text]) => html`${label && html`<dt>${label}</dt>`}<dd>${text}</dd>`)}</dl>`}`)}
    <${AsOf} answer=${answer} />
  <//>`;
}

const AFTER_COLUMNS = {
  application: ({ id, application }) => html`<${ToRun} run=${{ id, name: application }} />`,
  when: (awaited) => awaited.when,
  "so far": ({ result }) => (result ? html`<${State} of=${result} />` : "it has yet to end"),
};

function Executors({ run, values, signIn }) {
  const rows = run.executors.flatMap((executor) => {
    const name = `${executor.group}/${executor.index}`;
    return executor.attempts.map((attempt, n) => ({ ...attempt, executor, name, isFirst: !n, isLast: n === executor.attempts.length - 1 }));
  });
  const columns = {
    executor: ({ name, isFirst }) => html`<span class=${isFirst ? null : "soft"}><${Name} of=${name} /></span>`,
    pod: ({ executor, isFirst }) => isFirst && executor.pod && html`<${Name} of=${executor.pod} />`,
    attempt: (row) => row.number,
    state: ({ state, executor, isFirst }) => html`<${State} of=${state} trouble=${isFirst && executor.unhealthy && "unhealthy"} />`,
    node: ({ node }) => node && html`<${ToNode} name=${node} />`,
    GPUs: ({ devices }) => devices && html`<${Name} of=${devices} />`,
    address: ({ address }) => address && html`<${Name} of=${address} />`,
    age: (row) => row.age,
    elapsed: (row) => row.elapsed,
    exit: (row) => row.exit_code,
    reason: (row) => row.reason,
    see: ({ name, number: attempt, executor, isLast }) => {
      const log = run.may_read_logs && attempt != null
        && html`<a href=${changed({ log: `${name}/${attempt}`, page: values.page })} aria-label=${`Log of ${name}, attempt ${attempt}`}>log</a>`;
      const earlier = isLast && executor.earlier > 0 && html`<a href=${changed({ only: name })}>${number(executor.earlier)} earlier</a>`;
      return (log || earlier) && html`<span class="controls">${log}${earlier}</span>`;
    },
  };
  const states = Object.entries(run.states).map(([state, count]) => [state, `${state} (${number(count)})`]);
  const controls = values.only
    ? html`<a href=${changed({ only: null })}>All executors</a>`
    : html`<${Choice} title="State" name="state" value=${values.state} choices=${[["", "any"], ...states]} />`;
  return html`<${Section} title="Executors" hint="latest attempt first" controls=${controls}>
    <${Table} rows=${rows} columns=${columns} keyOf=${(row) => `${row.name}/${row.number}`} />
    <${Pager} paging=${run.paging} />
    ${run.unlisted > 0 && html`<${Note}>Not listed: ${counted(run.unlisted, "more executor")} that never started.<//>`}
    ${!run.may_read_logs && html`<${Note}>
      Only its owner and admins may read its logs. ${!run.server.user && html`<button onClick=${signIn}>Use a token</button>`}
    <//>`}
  <//>`;
}

export const Application = ({ data: run, values, signIn }) => html`
  <${Summary} run=${run} />
  ${run.live && (run.state === "pending" || run.states.pending > 0) && html`<${Why} run=${run} />`}
  ${run.after.length > 0 && html`<${Section} title="After"><${Table} rows=${run.after} columns=${AFTER_COLUMNS} keyOf=${(each) => `${each.id} ${each.when}`} /><//>`}
  <${Executors} run=${run} values=${values} signIn=${signIn} />
  ${values.log && run.may_read_logs && html`<${Log} key=${values.log} run=${run} which=${values.log} page=${values.page} />`}
  <${Events} data=${run} current=${run.id} />`;
