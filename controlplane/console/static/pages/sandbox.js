// One sandbox: what is above its tabs, and which tab is shown.

import { action, confirmed, notify } from "../actions.js";
import { call, get, path } from "../api.js";
import { h } from "../dom.js";
import { live } from "../live.js";
import { mayAct } from "../session.js";
import { badge, code, empty, heading, quiet, sandboxLink } from "../widgets.js";
import { commandsTab } from "./commands.js";
import { overviewTab, timelineTab } from "./overview.js";
import { terminalTab } from "./terminal.js";
import { trafficTab } from "./traffic.js";

// Those that reach inside are shown only while the sandbox runs, since a look must not wake it.
const tabs = {
  overview: { title: "Overview", show: overviewTab },
  commands: { title: "Commands", show: commandsTab, inside: true },
  terminal: { title: "Terminal", show: terminalTab, inside: true },
  traffic: { title: "Traffic", show: trafficTab },
  timeline: { title: "Timeline", show: timelineTab },
};

const steps = { running: ["Pause", "Suspend"], paused: ["Wake", "Suspend"], suspended: ["Wake"], failed: ["Wake"] };

function controls({ id, state }, refresh) {
  const route = path`/sandboxes/${id}`;
  const step = (label) => action(label, async () => {
    if (state === "failed" && !(await confirmed("Wake this failed sandbox?", "It comes back from its kept disk or its last snapshot, so what it did since may be lost.", "Wake"))) return;
    await call("POST", `${route}/${label.toLowerCase()}`).finally(refresh);
  }, { "data-key": label === "Suspend" ? label : "Pause or wake" });
  const fork = async () => {
    const { items: [copy] } = await call("POST", `${route}/fork`, { body: {} });
    notify(["Forked as ", sandboxLink(copy.id)]);
  };
  const remove = async () => {
    if (await confirmed("Delete this sandbox?", `The processes and files of ${id} cannot be brought back.`, "Delete")) await call("DELETE", route).finally(refresh);
  };
  return h("div", { class: "buttons" }, steps[state]?.map(step), steps[state] && state !== "failed" && action("Fork", fork),
    state !== "deleted" && action("Delete", remove, { class: "danger" }));
}

function shutOut({ state }) {
  if (!mayAct()) return empty("This key cannot look inside a sandbox", "Its role is viewer. Sign in with a member's key, which `yurt key create` makes.");
  if (state === "deleted" || state === "deleting") return empty("This sandbox has been deleted", "Its commands went with it. Its timeline and its traffic are kept.");
  return empty(`This sandbox is ${state}`, steps[state] ? "Its commands are inside it. Choose Wake to see them." : "Its commands appear here once it runs.");
}

export function sandboxPage({ parts: [id, name, item], signal }) {
  const current = Object.hasOwn(tabs, name) ? name : "overview";
  const { show, inside } = tabs[current];
  const panel = h("div", { class: "panel" });
  let open = null;

  const arrange = (sandbox) => {
    if (inside && (!mayAct() || sandbox.state !== "running")) {
      open?.abort();
      open = null;
      panel.replaceChildren(shutOut(sandbox));
    } else if (!open) {
      open = new AbortController();
      panel.replaceChildren(h("div", {}, show({ id, item, signal: AbortSignal.any([signal, open.signal]) })));
    }
  };
  const summary = live(signal, {
    concerns: (event) => event.sandbox === id,
    load: async () => {
      const sandbox = await get(path`/sandboxes/${id}`, signal);
      arrange(sandbox);
      return sandbox;
    },
    render: (sandbox) => h("div", { class: "summary" }, h("p", { role: "status" }, badge(sandbox.state), " ", quiet(sandbox.reason)), mayAct() && controls(sandbox, summary.refresh)),
  });
  const tab = ([each, { title }]) => h("a", { id: `tab-${each}`, href: path`#/sandboxes/${id}/${each}`, "aria-current": each === current && "page" }, title);
  return [heading(code(id), summary.element), h("nav", { class: "tabs", "aria-label": "Sandbox" }, Object.entries(tabs).map(tab)), panel];
}
