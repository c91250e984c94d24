// Signing in with a token, or with the code of a link.
import { call, keepToken, route } from "./api.js";
import { Note, Section } from "./parts.js";
import { html, useState } from "./view.js";

const inWords = (error) => (error.status_code ? `Not signed in: ${error.message}.` : "The server does not answer.");

// Takes the code of `/#CODE` out of the address. Gives nothing, or why it was refused.
export async function followLink() {
  const code = location.hash.slice(1);
  if (!code || code.startsWith("/")) return;
  history.replaceState(null, "", "#/");
  return call("sign-in", { method: "POST", body: JSON.stringify({ code }) })
    .then((answer) => void (localStorage.pass = answer.pass), inWords);
}

export function SignIn({ refusal, done, cancel }) {
  const [wrong, setWrong] = useState();
  function submit(event) {
    event.preventDefault();
    const token = event.target.token.value.trim();
    event.target.reset();
    call(route("server"), { token }).then(() => (keepToken(token), done()), (error) => setWrong(inWords(error)));
  }
  return html`<${Section} title="Sign in">
    <p class="failed" role="alert">${wrong ?? refusal}</p>
    <${Note}>Enter your token, or for reading without logs, open the link that <code>offerkit dashboard</code> prints.<//>
    <form class="controls" onSubmit=${submit}>
      <label>Token <input name="token" type="password" autocomplete="off" pattern="[ -~]+" required /></label>
      <button>Sign in</button>
      ${cancel && html`<button type="button" onClick=${cancel}>Cancel</button>`}
    </form>
  <//>`;
}
