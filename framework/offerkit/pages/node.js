// The page of one node.
import {
  counted, Events, Facts, joined, Meter, Name, Note, pairs, Section, State, Table, ToOwner, ToQueue, ToRun, zoned,
} from "./parts.js";
import { html } from "./view.js";

const Holder = ({ run }) => html`<${ToRun} run=${run} /> (<${ToOwner} name=${run.owner} />, in <${ToQueue} name=${run.queue} />)`;
const within = (time) => (/^\d/.test(time) ? `within ${time}` : time.replace("unknown", "at an unknown time"));

function Summary({ node }) {
  const [start, end] = node.maintenance ?? [], { reserved } = node;
  const reasons = [
    ...node.reasons.map(({ kind, text }) => [kind, text]),
    ...(reserved ? [["reserved", html`For <${Holder} run=${reserved.run} />, which reserved it ${reserved.since} ago. All the room that it needs is free ${within(reserved.free)}.`]] : []),
    ...node.nominated.map((run) => ["reserved", html`Room is kept for <${Holder} run=${run} />. It is free ${within(node.kept_free)}.`]),
  ];
  return html`<section aria-label="Summary" tabindex="-1">
    <h2 class="title"><${Name} of=${node.name} /> <span class=${node.open ? "running" : "failed"}>${node.state}</span></h2>
    ${reasons.length > 0 && html`<dl class="why">${reasons.map(([kind, text]) => html`<dt>${kind}</dt><dd>${text}</dd>`)}</dl>`}
    <${Facts} of=${{
      host: node.host && html`<${Name} of=${node.host} />`,
      "GPU model": node.gpu_model,
      maintenance: start != null && `from ${zoned(start)}${end ? ` to ${zoned(end)}` : ""}`,
      labels: pairs(node.labels),
    }} />
  </section>`;
}

const RESOURCE_COLUMNS = {
  resource: (row) => html`<${Name} of=${row.name} />`,
  ours: (row) => row.allocated,
  others: (row) => row.others,
  kept: (row) => row.kept,
  free: (row) => row.free,
  total: (row) => row.total,
};

const WORK_COLUMNS = {
  application: ({ run }) => html`<${ToRun} run=${run} />`,
  executor: (work) => html`<${Name} of=${work.executor} />`,
  pod: ({ pod }) => pod && html`<${Name} of=${pod} />`,
  owner: ({ run }) => html`<${ToOwner} name=${run.owner} />`,
  queue: ({ run }) => html`<${ToQueue} name=${run.queue} />`,
  state: (work) => html`<${State} of=${work.state} trouble=${work.unhealthy && "unhealthy"} />`,
  takes: (work) => work.takes,
  GPUs: ({ devices }) => devices && html`<${Name} of=${devices} />`,
  age: (work) => work.age,
  "gone within": ({ ends }) => ends !== "unknown" && ends,
  remark: (work) => work.remark,
};

const DEVICE_COLUMNS = {
  device: (device) => html`<${Name} of=${device.name} />`,
  model: (device) => device.model,
  use: ({ parts: [ours, others] }) => html`<${Meter} ours=${ours} others=${others} />`,
  ours: (device) => device.ours,
  others: (device) => device.others,
  "used by": ({ users, claims }) => users.length + claims.length > 0 && joined([
    ...users.map(({ run, executor, share }) => html`<${ToRun} run=${run} /> ${executor}${share && ` (${share})`}`),
    ...claims.map((claim) => html`others' claim <${Name} of=${claim} />`),
  ]),
  remark: (device) => device.remark,
};

function aboutOthers({ others_known, offered, others_pods, given_up }) {
  if (!others_known) return "It has not been offered since the server started, so what is free and what others use is not known.";
  if (offered) {
    return `By an offer of ${offered} ago: others may since have taken or freed room. Whatever that offer lacked counts as others', such as room for other roles.`;
  }
  return [
    others_pods.length > 0 && `Others have ${others_pods.join(", ")}.`,
    given_up > 0 && `The room of ${counted(given_up, "lost executor")} counts as others', since the cluster still has the pods.`,
  ].filter(Boolean).join(" ");
}

export function Node({ data: node }) {
  const note = aboutOthers(node), isGuessed = !node.listed && node.devices.some(({ parts }) => parts[1]);
  return html`
    <${Summary} node=${node} />
    <${Section} title="Resources">
      <${Table} rows=${node.resources} columns=${RESOURCE_COLUMNS} keyOf=${(row) => row.name} />
      ${note && html`<${Note}>${note}<//>`}
    <//>
    <${Section} title="Executors">
      <${Table} rows=${node.work} columns=${WORK_COLUMNS} keyOf=${({ run, executor }) => `${run.id} ${executor}`} />
    <//>
    ${node.devices.length > 0 && html`<${Section} title="Devices">
      <${Table} rows=${node.devices} columns=${DEVICE_COLUMNS} keyOf=${(device) => device.name} />
      ${!node.listed && (node.offered || !node.others_known) && html`<${Note}>${node.offered ? `Others' use is as of ${node.offered} ago.` : "Others' use is not known."}<//>`}
      ${isGuessed && html`<${Note}>The cluster says how many GPUs others have, and not which. They are shown as the last.<//>`}
    <//>`}
    <${Events} data=${node} />`;
}
