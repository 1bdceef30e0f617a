import { call } from "../api.js";
import { h } from "../dom.js";
import { session, signIn } from "../session.js";
import { code, failure, field } from "../widgets.js";

export const tokenRefusal = "That is a sandbox's token. The console needs an API key.";

export function signInPage() {
  const refusal = h("div", {}, session.farewell && failure(new Error(session.farewell)));
  const input = h("input", { type: "password", name: "key", required: true, autocomplete: "current-password", spellcheck: "false" });
  const onsubmit = async (event) => {
    event.preventDefault();
    // The whole line of `yurt env` will do.
    const key = input.value.trim().replace(/^(export )?\w+=/, "").replaceAll(/['"]/g, "");
    try {
      if (!/^[\w-]+$/.test(key)) throw new Error("That is not a key. One starts with `yurt_`, and has no spaces.");
      if ((await call("GET", "/whoami", { key })).sandbox) throw new Error(tokenRefusal);
      signIn(key);
    } catch (error) {
      refusal.replaceChildren(failure(error));
      input.select();
    }
  };
  document.title = "Sign in · Yurt";
  document.body.replaceChildren(h("main", { class: "alone" },
    h("h1", { class: "brand" }, h("img", { src: "console/icon.svg", alt: "" }), "Sign in to Yurt"),
    h("form", { onsubmit }, field("API key", input), h("button", { class: "primary" }, "Sign in")),
    refusal,
    h("p", { class: "quiet" }, "On the stack's machine, ", code("yurt console"), " signs you in and ", code("yurt env"), " prints a key. Anywhere else, ask an admin for one."),
    h("p", { class: "quiet" }, "The key is kept only by the console's tabs, until you sign out.")));
  input.focus();
}
