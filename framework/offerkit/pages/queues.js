// The list of queues, and the page of one.
import { link } from "./address.js";
import { route, useAnswer } from "./api.js";
import { idOf, RUN_COLUMNS } from "./applications.js";
import { AsOf, Choice, counted, Facts, Meter, moment, Name, Note, number, Pager, Section, Table, ToOwner, ToQueue } from "./parts.js";
import { html } from "./view.js";

const SINCE = [["1h", "hour"], ["1d", "day"], ["7d", "7 days"], ["30d", "30 days"]];
const nameOf = (row) => row.name;

const QUEUE_COLUMNS = {
  queue: (queue) => html`<${ToQueue} name=${queue.name} />`,
  use: ({ bar: [share, fair] }) => html`<${Meter} ours=${share} mark=${fair} />`,
  "share / fair": (queue) => `${queue.share} / ${queue.fair_share}`,
  used: (queue) => queue.used,
  guaranteed: (queue) => queue.guaranteed,
  max: (queue) => queue.max,
  "in line": (queue) => number(queue.waiting),
  "held back": (queue) => queue.held_back > 0 && number(queue.held_back),
  remark: (queue) => queue.remark,
};

export const Queues = ({ data: { queues }, title = "Queues" }) => html`
  <${Section} title=${title} hint="with a mark at the fair share">
    <${Table} rows=${queues} columns=${QUEUE_COLUMNS} keyOf=${nameOf} />
  <//>`;

const AMOUNT_COLUMNS = {
  resource: (row) => row.name,
  use: ({ bar }) => bar && html`<${Meter} ours=${bar[0]} mark=${bar[1]} />`,
  used: (row) => row.used,
  "of it kept": (row) => row.kept,
  guaranteed: (row) => row.guaranteed,
  max: (row) => row.max,
  remark: (row) => row.remark,
};

const Amounts = ({ queue }) => html`<${Section} title="Amounts" hint="with a mark at the guarantee">
  <${Table} rows=${queue.amounts} columns=${AMOUNT_COLUMNS} keyOf=${nameOf} />
  ${queue.above.map(({ name, amounts }) => html`<div key=${name}>
    <h3>It is in <${ToQueue} name=${name} />${amounts.length > 0 && ", whose limits bind it too"}</h3>
    <${Table} rows=${amounts} columns=${AMOUNT_COLUMNS} keyOf=${nameOf} empty=${null} />
  </div>`)}
<//>`;

function Line({ queue }) {
  const { name, state, owner, wait } = RUN_COLUMNS;
  const columns = {
    name,
    queue: (run) => run.queue !== queue.name && RUN_COLUMNS.queue(run),
    place: (run) => number(run.place),
    state,
    owner,
    priority: (run) => run.priority,
    executors: (run) => number(run.executors),
    GPUs: (run) => run.gpus,
    wait,
  };
  return html`<${Section} title="In line" hint=${`${counted(queue.waiting, "executor")} of ${counted(queue.paging.total, "application")}`}>
    <${Table} rows=${queue.line} columns=${columns} keyOf=${idOf} empty="Nobody." />
    <${Pager} paging=${queue.paging} />
    ${queue.held_back > 0 && html`<${Note}>Not in line yet: ${counted(queue.held_back, "executor")}, held back by <code>after</code> or <code>parallelism</code>.<//>`}
  <//>`;
}

function GpuHours({ queue, since = "1d" }) {
  const path = route("usage", { queue, since }), answer = useAnswer(path, { every: 15000 });
  const usage = answer.path === path ? answer.data : null;
  const top = usage?.bars.reduce((most, bar) => (bar.height > most.height ? bar : most));
  const barOf = ({ start, end, hours, height }) => {
    const text = `${moment(start)} to ${moment(end)}: ${hours} GPU-hours`;
    return html`<div title=${text} role="img" aria-label=${text}><i class="used" style=${{ height: `${100 * height / (top.height || 1)}%` }} /></div>`;
  };
  const columns = { owner: (row) => html`<${ToOwner} name=${row.name} />`, "GPU-hours": (row) => row.hours };
  const controls = html`<${Choice} title="Last" name="since" value=${since} choices=${SINCE} usual="1d" />`;
  return html`<${Section} title="GPU-hours" hint=${usage && `${usage.total} in all`} controls=${controls}>
    ${usage && html`
      <figure>
        <figcaption class="soft">The highest bar is ${top.hours}.</figcaption>
        <div class="columns tall">${usage.bars.map(barOf)}</div>
        <div class="ends soft"><span>${moment(usage.bars[0].start)}</span><span>${moment(usage.bars.at(-1).end)}</span></div>
      </figure>
      <div class="scroll"><${Table} rows=${usage.owners} columns=${columns} keyOf=${nameOf} empty=${null} /></div>`}
    <${AsOf} answer=${{ ...answer, data: usage }} />
  <//>`;
}

export const Queue = ({ data: queue, values }) => html`
  <section aria-label="Summary" tabindex="-1">
    <h2 class="title"><${Name} of=${queue.name} /></h2>
    <${Facts} of=${{
      share: queue.share,
      "recent share": queue.recent_share,
      "fair share": queue.fair_share,
      weight: queue.weight,
      order: queue.order,
      applications: html`${number(queue.admitted)} admitted; see the <a href=${link("applications", null, { queue: queue.name, state: "live" })}>live ones</a>
        ${" "}or <a href=${link("applications", null, { queue: queue.name })}>all</a>`,
      remark: queue.remark,
    }} />
  </section>
  <div class="pair"><${Amounts} queue=${queue} /><${GpuHours} queue=${queue.name} since=${values.since} /></div>
  ${queue.inner.length > 0 && html`<${Queues} title="Queues in it" data=${{ queues: queue.inner }} />`}
  <${Line} queue=${queue} />`;
