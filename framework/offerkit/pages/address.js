// The address holds the whole view, as in #/applications/ID?page=2, so Reload and Back keep it.
import { useEffect, useLayoutEffect, useState } from "./view.js";

export function query(values) {
  const given = Object.entries(values).filter(([, value]) => value != null);
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export const link = (kind, name, values = {}) =>
  `#/${kind}${name == null ? "" : `/${encodeURIComponent(name)}`}${query(values)}`;

function read() {
  const [, kind = "", name = "", search] = location.hash.match(/^#\/([^/?]*)\/?([^?]*)\??(.*)$/s) ?? [];
  // Unlike decodeURIComponent, this takes a stray "%".
  const decoded = new URLSearchParams(`n=${name.replace(/[+&]/g, encodeURIComponent)}`).get("n");
  return { kind, name: decoded || null, values: Object.fromEntries(new URLSearchParams(search)) };
}

// This page with some values changed. Any other change leads back to the first page of a list.
export function changed(values) {
  const address = read();
  return link(address.kind, address.name, { ...address.values, page: null, ...values });
}

export function change(values, { replace = false } = {}) {
  if (!replace) return void (location.hash = changed(values));
  history.replaceState(history.state, "", changed(values));
  dispatchEvent(new HashChangeEvent("hashchange"));
}

function listen(events, listener) {
  for (const event of events) addEventListener(event, listener, true);
  return () => events.forEach((event) => removeEventListener(event, listener, true));
}

export function useAddress() {
  const [address, setAddress] = useState(read);
  useLayoutEffect(() => listen(["hashchange"], () => setAddress(read())), []);
  return address;
}

// The browser would scroll back before the page's data has come, while there is nothing to scroll.
export function useScrollPlace(page, isShown) {
  useEffect(() => {
    if (!isShown) return;
    history.scrollRestoration = "manual";
    scrollTo(0, history.state?.scroll ?? 0);
    return listen(["scrollend", "click"], () => history.replaceState({ scroll: scrollY }, ""));
  }, [page, isShown]);
}
