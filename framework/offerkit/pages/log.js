// The end of one attempt's output.
import { changed } from "./address.js";
import { route, useAnswer } from "./api.js";
import { AsOf, Note, Section } from "./parts.js";
import { html, useEffect, useLayoutEffect, useRef, useState } from "./view.js";

export function Log({ run, which, page }) {
  const [, group, index, attempt] = which.match(/^(.*)\/(\d+)\/(\d+)$/s) ?? [];
  const answer = useAnswer(route("log", { run: run.id, group, index, attempt }), { every: 3000 });
  const box = useRef(), [follows, setFollows] = useState(true), [shown, setShown] = useState();

  // It stands still while it is scrolled back or selected, or lines would slide from under the reader.
  useLayoutEffect(() => {
    const selection = getSelection(), isSelected = !selection.isCollapsed && box.current.contains(selection.anchorNode);
    if (follows && !isSelected) setShown(answer.data);
  }, [answer.data, follows]);
  useLayoutEffect(() => void (box.current.scrollTop = box.current.scrollHeight), [shown?.text]);
  useEffect(() => {
    box.current.focus({ preventScroll: true });
    box.current.closest("section").scrollIntoView({ block: "nearest" });
  }, []);
  const scrolled = ({ target }) => setFollows(target.scrollHeight - target.scrollTop - target.clientHeight < 4);

  return html`<${Section} title="Log" hint=${`${group}/${index}, attempt ${attempt}`} controls=${html`<a href=${changed({ log: null, page })}>Close</a>`}>
    <pre ref=${box} class="log" tabindex="0" role="log" aria-live="off" aria-label="Output" onScroll=${scrolled}>${shown && (shown.text || "It has written nothing.")}</pre>
    <${AsOf} answer=${{ ...answer, data: shown }} />
    ${shown && html`<${Note}>At most its last ${shown.lines} lines. <code>offerkit logs</code> has them all.<//>`}
  <//>`;
}
