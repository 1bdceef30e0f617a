// Buttons and forms that change something.

import { h } from "./dom.js";
import { failure } from "./widgets.js";

export const notices = h("div", { class: "notices", "aria-live": "polite" });

export function notify(text) {
  const notice = h("p", { class: "notice" }, text);
  notices.replaceChildren(notice);
  setTimeout(() => notice.remove(), 6000);
}

// A disabled button would lose the focus, so a busy one ignores what comes instead.
async function attempt(element, work) {
  if (element.ariaBusy) return;
  element.ariaBusy = "true";
  notices.replaceChildren();
  try {
    await work();
  } catch (error) {
    const notice = failure(error);
    notice.append(h("button", { onclick: () => notice.remove() }, "Dismiss"));
    notices.replaceChildren(notice);
  } finally {
    element.ariaBusy = null;
  }
}

export function action(label, work, attributes = {}) {
  return h("button", { type: "button", "data-key": label, onclick: (event) => attempt(event.currentTarget, work), ...attributes }, label);
}

// work gets the fields' values. They are cleared only if it succeeds, and no more has been typed.
export function form(work, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    attempt(event.target, async () => {
      const read = () => Object.fromEntries(new FormData(event.target));
      const sent = read();
      await work(sent);
      if (JSON.stringify(read()) === JSON.stringify(sent)) event.target.reset();
    });
  };
  return h("form", { class: "fields", onsubmit }, children);
}

export function confirmed(question, consequence, verb) {
  const answer = (value) => () => dialog.close(value);
  const dialog = h("dialog", { "aria-label": question }, h("h2", {}, question), h("p", {}, consequence),
    h("div", { class: "buttons" }, h("button", { onclick: answer("") }, "Cancel"), h("button", { class: "danger", onclick: answer(verb) }, verb)));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => {
    dialog.remove();
    resolve(dialog.returnValue === verb);
  }));
}
