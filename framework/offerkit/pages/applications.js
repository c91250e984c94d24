// The list of all runs, and the columns that other lists of runs share.
import { Choice, counted, joined, Pager, plain, Search, Section, State, Table, ToOwner, ToQueue, ToRun } from "./parts.js";
import { html } from "./view.js";

const STATES = [
  ["", "any"], ["live", "pending or running"], ["waiting", "in line"],
  ...plain(["unhealthy", "pending", "running", "finished", "failed", "killed"]),
];
const SORTS = [["newest", "newest"], ["wait", "longest wait"], ["oldest", "oldest"], ["name", "name"]];

export function RunState({ run }) {
  const trouble = run.unhealthy ? "unhealthy" : run.unreachable && "unreachable";
  if (run.idle && !trouble) return html`<span class="state pending">running, but none placed</span>`;
  return html`<${State} of=${run.state} trouble=${trouble} />`;
}

export const waitOf = (run) => run.wait && (run.waiting ? html`<span class="state pending">${run.wait} so far</span>` : run.wait);

function remark(run) {
  const awaited = run.live ? run.after.filter(({ result }) => !result) : [];
  const named = awaited.map(({ id, application }) => html`<${ToRun} run=${{ id, name: application }} />`);
  if (awaited.length) return html`after ${awaited.length > 3 ? counted(awaited.length, "application") : joined(named)}`;
  return run.reason && html`<span class="remark">${run.reason}</span>`;
}

export const RUN_COLUMNS = {
  name: (run) => html`<${ToRun} run=${run} />`,
  state: (run) => html`<${RunState} run=${run} />`,
  owner: (run) => html`<${ToOwner} name=${run.owner} />`,
  queue: (run) => html`<${ToQueue} name=${run.queue} />`,
  age: (run) => run.age,
  wait: waitOf,
  executors: (run) => run.counts,
  remark,
};

export const idOf = (run) => run.id;

export function Applications({ data: { applications, paging, owners, queues }, values }) {
  const any = (names) => [["", "any"], ...plain(names)];
  const isFiltered = ["search", "owner", "queue", "state"].some((key) => values[key]);
  const controls = html`
    <${Search} title="Search by name" value=${values.search} />
    <${Choice} title="Owner" name="owner" value=${values.owner} choices=${any(owners)} />
    <${Choice} title="Queue" name="queue" value=${values.queue} choices=${any(queues)} />
    <${Choice} title="State" name="state" value=${values.state} choices=${STATES} />
    <${Choice} title="Sort" name="sort" value=${values.sort} choices=${SORTS} usual="newest" />`;
  return html`<${Section} title="Applications" hint=${counted(paging.total, "run")} controls=${controls}>
    <${Table} rows=${applications} columns=${RUN_COLUMNS} keyOf=${idOf}
      empty=${isFiltered ? "None matches." : "None. Add one with: offerkit submit FILE"} />
    <${Pager} paging=${paging} />
  <//>`;
}
