import { call } from "../api.js";
import { h } from "../dom.js";
import { session, signIn } from "../session.js";
import { code, failure, field } from "../widgets.js";

export const tokenRefusal = "That is a sandbox's token. The console needs an API key.";

const title = () => h("h1", { class: "brand" }, h("img", { src: "console/icon.svg", alt: "" }), "Sign in to Yurt");

// Any page can link here with a key of its own, to see what the user then types. So the user decides.
export async function offerPage(key, decline) {
  const show = (...children) => {
    document.body.replaceChildren(h("main", { class: "alone" }, title(), children));
    document.querySelector("button")?.focus();
  };
  const cancel = h("button", { onclick: decline }, "Cancel");
  show();
  try {
    const { organisation, project, role, name } = await call("GET", "/whoami", { key });
    show(h("p", {}, "This link has the key ", code(name), ` of ${organisation}/${project}, whose role is ${role}.`),
      h("p", { class: "quiet" }, "Go on only if you asked for it, as with ", code("yurt console"), ". That project's other keys can read what you run there."),
      h("div", { class: "buttons" }, h("button", { class: "primary", onclick: () => signIn(key) }, "Sign in"), cancel));
  } catch (error) {
    show(failure(error), cancel);
  }
}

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
    title(),
    h("form", { onsubmit }, field("API key", input), h("button", { class: "primary" }, "Sign in")),
    refusal,
    h("p", { class: "quiet" }, "On the stack's machine, ", code("yurt console"), " signs you in and ", code("yurt env"), " prints a key. Anywhere else, ask an admin for one."),
    h("p", { class: "quiet" }, "The key is kept only by the console's tabs, until you sign out.")));
  input.focus();
}
