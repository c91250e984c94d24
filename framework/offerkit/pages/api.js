// Asking the server, again and again, and knowing how far its last answer can be trusted.
import { query } from "./address.js";
import { useEffect, useState } from "./view.js";

const GIVE_UP_MS = 20000;
const LATE_MS = 4000;

// A token that was typed in stays in this tab. A link's pass only reads, so it may be kept.
export function secret() {
  // A tab that was elsewhere during a sign-out learns of it here.
  if (sessionStorage.signedOut !== localStorage.signedOut) sessionStorage.clear();
  return sessionStorage.token ?? localStorage.pass;
}

export function keepToken(token) {
  sessionStorage.clear();
  Object.assign(sessionStorage, { token }, localStorage.signedOut && { signedOut: localStorage.signedOut });
}

export function forgetSecrets() {
  sessionStorage.clear();
  delete localStorage.pass;
  localStorage.signedOut = Math.random();
}

// A failure has the server's `message`, `status_code` and `leader`, if it was the server's.
export async function call(path, { token = secret(), signal, ...options } = {}) {
  const response = await fetch(`v1/${path}`, {
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.any([AbortSignal.timeout(GIVE_UP_MS), ...(signal ? [signal] : [])]),
    cache: "no-store",
    ...options,
  });
  const body = await response.json();
  if (!response.ok) throw body;
  return body;
}

export const route = (name, values = {}) => `overview${name && `/${name}`}${query(values)}`;

async function pause(milliseconds, signal) {
  await new Promise((resolve) => setTimeout(resolve, milliseconds));
  if (document.hidden) await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { signal, once: true }));
}

// Follows a route. A slow one is asked less often, since it takes time from the scheduler.
// `data` is the last good answer, and `path` what that was asked as.
export function useAnswer(path, { every = 2000, atLeastEvery = 3 * every, lateAfter = LATE_MS, key } = {}) {
  const [answer, setAnswer] = useState({});
  useEffect(() => {
    const left = new AbortController(), { signal } = left;
    const update = (changes) => signal.aborted || setAnswer((old) => ({ ...old, ...changes }));
    async function follow() {
      for (let due = Infinity; !signal.aborted; ) {
        const asked = Date.now(), token = secret();
        // The tab was hidden, or the machine slept.
        if (asked > due + LATE_MS) update({ outdated: true });
        const timer = setTimeout(() => update({ late: true }), lateAfter);
        const outcome = await call(path, { signal, token })
          .then((data) => ({ data, path, failure: null }), (error) => ({ failure: { error, path, token } }));
        clearTimeout(timer);
        update({ ...outcome, late: false, outdated: false });
        const wait = outcome.failure ? every : Math.min(Math.max(every, 10 * (Date.now() - asked)), atLeastEvery);
        due = Date.now() + wait;
        await pause(wait, signal);
      }
    }
    follow();
    return () => left.abort();
  }, [path, key]);
  return answer;
}
