import { action } from "../actions.js";
import { call, get, getPages, path } from "../api.js";
import { h } from "../dom.js";
import { bytes, count, mebibytes, size } from "../format.js";
import { live } from "../live.js";
import { mayAct } from "../session.js";
import { ago, anyOf, badge, empty, field, figures, filters, heading, meter, quiet, sandboxLink, select, showMore, stack, table } from "../widgets.js";

const states = ["running", "paused", "suspended", "failed", "creating", "deleted"];

// Each reading is a call, so only rows on the screen get one, and not often.
const readingsAtOnce = 20;
const readingLasts = 10_000;

// Puts each fork beneath its parent. A sandbox whose parent is not among them is a root.
export function asTree(sandboxes) {
  const ids = new Set(sandboxes.map(({ id }) => id));
  const children = Map.groupBy(sandboxes, ({ forked_from }) => (ids.has(forked_from) ? forked_from : ""));
  const beneath = (parent, stem) => (children.get(parent) ?? []).flatMap((sandbox, i, siblings) => {
    const [twig, onward] = i === siblings.length - 1 ? ["└─ ", "   "] : ["├─ ", "│  "];
    return [{ ...sandbox, branch: parent && stem + twig }, ...beneath(sandbox.id, parent && stem + onward)];
  });
  return beneath("", "");
}

export function nameInTree({ id, branch, forked_from }) {
  return [
    h("span", { class: "branch", "aria-hidden": "true" }, branch), sandboxLink(id),
    forked_from && h("div", { class: branch ? "unseen" : "quiet" }, `a fork of ${forked_from}`),
  ];
}

export const labels = (metadata) => Object.entries(metadata).map(([key, value]) => h("span", { class: "label", title: `${key}=${value}` }, `${key}=${value}`));

export const cpuMeter = ({ host, resources }) => host && meter("CPU", host.cpu_percent, resources.vcpus * 100, `${Math.round(host.cpu_percent)}%`);
export const memoryMeter = ({ guest }) => guest && meter("Memory", guest.memory_bytes, guest.memory_limit_bytes, bytes(guest.memory_bytes));

export async function startSandbox(template) {
  const { id } = await call("POST", "/sandboxes", { body: { template }, headers: { Prefer: "respond-async" } });
  location.hash = path`/sandboxes/${id}`;
}

export const ofQuota = (limit, format) => limit != null && `of ${format(limit)}`;

function standing({ project: { usage, quota } }) {
  return figures({
    Sandboxes: [count(usage.sandboxes), ofQuota(quota.sandboxes, count)],
    "Running or paused": [count(usage.running_sandboxes), ofQuota(quota.running_sandboxes, count)],
    Memory: [mebibytes(usage.memory_mb), ofQuota(quota.memory_mb, mebibytes)],
    Stored: [bytes(usage.stored_bytes), ofQuota(quota.stored_bytes, bytes)],
  });
}

export function sandboxesPage({ query: { state, user_id, metadata }, signal }) {
  const readings = new Map();
  let pages = 1;

  const takeReadings = async (sandboxes) => {
    const running = new Set(sandboxes.filter((sandbox) => sandbox.state === "running").map(({ id }) => id));
    for (const id of readings.keys()) {
      if (!running.has(id)) readings.delete(id);
    }
    const onScreen = [...list.element.querySelectorAll("tbody tr")].filter((row) => {
      const { top, bottom } = row.getBoundingClientRect();
      return running.has(row.dataset.key) && bottom > 0 && top < innerHeight;
    });
    const due = onScreen.slice(0, readingsAtOnce).map((row) => row.dataset.key).filter((id) => Date.now() - (readings.get(id)?.at ?? 0) > readingLasts);
    for (const id of due) {
      readings.set(id, { ...readings.get(id), at: Date.now() });
    }
    for (const id of due) {
      // The sandbox's own page says why one fails.
      readings.set(id, { ...(await get(path`/sandboxes/${id}/usage`, signal).catch(() => ({}))), at: Date.now() });
      list.redraw();
    }
  };
  const reading = (sandbox, show) => sandbox.state === "running" && show(readings.get(sandbox.id) ?? {});

  const nothing = () => (state || user_id || metadata
    ? empty("No sandbox matches", "Clear a filter, and apply again.")
    : empty("This project has no sandboxes", "Start one with `yurt create`, and it appears here at once."));
  const totals = live(signal, { concerns: () => true, load: () => get("/usage", signal), render: standing });
  const narrowing = filters("/sandboxes",
    field("State", select("state", anyOf(states, "all but deleted"), state)),
    field("User", h("input", { name: "user_id", value: user_id })),
    field("Label", h("input", { name: "metadata", value: metadata, placeholder: "key=value" })));
  const list = live(signal, {
    every: 5000,
    concerns: () => true,
    load: async () => {
      const found = await getPages("/sandboxes", { state, user_id, metadata }, pages, signal);
      // Once their rows have been drawn.
      setTimeout(takeReadings, 0, found.items);
      return found;
    },
    render: (found) => [
      found.items.length === 0 ? nothing() : table("Sandboxes", asTree(found.items), ({ id }) => id, {
        Sandbox: nameInTree,
        State: (sandbox) => stack(badge(sandbox.state), sandbox.state === "failed" && quiet(sandbox.reason)),
        Template: (sandbox) => stack(sandbox.template || sandbox.image, h("span", { class: "quiet unbroken" }, size(sandbox.resources))),
        CPU: (sandbox) => reading(sandbox, cpuMeter),
        Memory: (sandbox) => reading(sandbox, memoryMeter),
        "User and labels": (sandbox) => stack(sandbox.user_id, h("span", {}, labels(sandbox.metadata))),
        Created: (sandbox) => ago(sandbox.created_at),
      }),
      showMore(found, () => {
        pages++;
        list.refresh();
      }),
    ],
  });
  return [heading("Sandboxes", mayAct() && action("New sandbox", () => startSandbox(), { class: "primary" })), totals.element, narrowing, list.element];
}
