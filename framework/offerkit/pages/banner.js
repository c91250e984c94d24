// Whether the page is live, in a word in the header and in full in a banner.
import { zoned } from "./parts.js";
import { html } from "./view.js";

function outage({ failure, late }) {
  const { status_code: status, message, leader } = (!late && failure?.error) || {};
  if (/^https?:\/\//.test(leader)) {
    const there = html`<a href=${`${leader.replace(/\/$/, "")}/${location.hash}`}>${leader}</a>`;
    return { kind: "standby", text: html`This server is a standby. The leader is ${there}.` };
  }
  if (status === 422) return { kind: "wrong address", text: `This address cannot be shown: ${message}.`, isReached: true };
  if (status) return { kind: "not serving", text: `The server cannot answer: ${message}.` };
  return (failure || late) && { kind: "no answer", text: "The server does not answer." };
}

function notices(answer) {
  const cut = outage(answer), server = answer.data?.server;
  if (!cut) return server?.notices ?? [];
  const seen = server && !cut.isReached ? ` It was last seen at ${zoned(server.now)}, and nothing here is newer.` : "";
  return [{ ...cut, text: [cut.text, seen] }];
}

export function Liveness({ answer, path }) {
  const [first] = notices(answer), isCurrent = answer.path === path && !answer.outdated;
  const [text, look] = first ? [first.kind, "failed"] : isCurrent ? ["live", "running"] : ["updating", "soft"];
  return html`<span id="liveness" role="status" class=${look}>${text}</span>`;
}

export const Banner = ({ answer }) => html`<div id="banner" role="region" aria-label="Notices">
  ${notices(answer).map(({ kind, text }) => html`<p key=${kind}>${text}</p>`)}
</div>`;
