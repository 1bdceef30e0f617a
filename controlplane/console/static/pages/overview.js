// A sandbox's record: its settings, its use, its relatives and its past.

import { get, path } from "../api.js";
import { h } from "../dom.js";
import { bytes, count, duration, mebibytes, size } from "../format.js";
import { live } from "../live.js";
import { ago, at, badge, code, empty, facts, meter, quiet, sandboxLink, section, stack, table } from "../widgets.js";
import { asTree, cpuMeter, labels, memoryMeter, nameInTree } from "./sandboxes.js";

function settings(sandbox, ports) {
  return facts({
    [sandbox.template ? "Template" : "Image"]: sandbox.template || sandbox.image,
    Size: `${size(sandbox.resources)}, ${mebibytes(sandbox.resources.disk_mb)} of disk`,
    Host: sandbox.host,
    Hypervisor: sandbox.hypervisor === "qemu" ? "qemu (emulated, for development)" : sandbox.hypervisor,
    Pool: sandbox.pool,
    User: sandbox.user_id,
    Created: ago(sandbox.created_at),
    Expires: sandbox.expires_at && [ago(sandbox.expires_at), `, by ${sandbox.on_expiry.replace("_", " ")}`],
    "Idle timeout": sandbox.idle_timeout_seconds > 0 && duration(sandbox.idle_timeout_seconds * 1000),
    "Forked from": sandbox.forked_from && sandboxLink(sandbox.forked_from),
    Volumes: sandbox.volumes && stack(sandbox.volumes.map(({ name, path: where }) => `${name} at ${where}`)),
    Ports: ports.length > 0 && stack(ports.map((port) => h("span", {}, code(port.url), port.public ? " public" : " private"))),
    Labels: Object.keys(sandbox.metadata).length > 0 && labels(sandbox.metadata),
  });
}

function use(usage) {
  const { host, guest } = usage;
  if (!host) return h("p", { class: "quiet" }, `A sandbox that is ${usage.state} has no VM to measure.`);
  return facts({
    CPU: cpuMeter(usage),
    Memory: memoryMeter(usage),
    Disk: guest && meter("Disk", guest.disk_bytes, guest.disk_limit_bytes, bytes(guest.disk_bytes)),
    Processes: guest && count(guest.tasks),
    "Killed for memory": guest?.oom_kills > 0 && count(guest.oom_kills),
    "Host's memory": bytes(host.memory_bytes),
  });
}

// The sandbox's tree, from the oldest of its ancestors that is among them.
function family(id, sandboxes) {
  const trees = [];
  for (const sandbox of asTree(sandboxes)) {
    if (!sandbox.branch) trees.push([]);
    trees.at(-1).push(sandbox);
  }
  return trees.find((tree) => tree.some((sandbox) => sandbox.id === id)) ?? [];
}

export function overviewTab({ id, signal }) {
  const route = path`/sandboxes/${id}`;
  const concerns = (event) => event.sandbox === id;
  const record = live(signal, {
    concerns,
    load: () => Promise.all([get(route, signal), get(`${route}/ports`, signal)]),
    render: ([sandbox, ports]) => settings(sandbox, ports.items),
  });
  const usage = live(signal, { concerns, every: 3000, load: () => get(`${route}/usage`, signal), render: use });
  let relatives = [];
  const forks = live(signal, {
    every: 60_000,
    concerns: ({ sandbox, forked_from }) => forked_from === id || relatives.some((each) => each.id === sandbox || each.id === forked_from),
    load: async () => (relatives = family(id, (await get("/sandboxes?limit=1000", signal)).items)),
    render: (tree) => (tree.length < 2
      ? empty("It has no forks", `\`yurt fork ${id}\` copies it with its processes.`)
      : table("Forks", tree, (each) => each.id, { Sandbox: nameInTree, State: (each) => [badge(each.state), each.id === id && quiet(" this one")], Created: (each) => ago(each.created_at) })),
  });
  return [h("div", { class: "columns" }, section("Settings", record.element), section("Use", usage.element)), section("Fork tree", forks.element)];
}

export function timelineTab({ id, signal }) {
  const route = path`/sandboxes/${id}`;
  const read = async (list, describe) => (await get(list, signal)).items.map(describe);
  return live(signal, {
    every: 5000,
    concerns: (event) => event.sandbox === id,
    load: async () => (await Promise.all([
      read(`${route}/events`, (event) => ({ at: event.at, what: event.state, detail: event.reason })),
      read(`${route}/snapshots`, (snapshot) => ({ at: snapshot.created_at, what: "snapshot", tone: "resting", detail: snapshot.name || snapshot.id })),
      read(path`/audit?verdict=changed&sandbox=${id}`, (event) => ({ at: event.at, what: event.action, tone: "over", detail: event.detail })),
    ])).flat().toSorted((a, b) => Date.parse(a.at) - Date.parse(b.at)).toReversed(),
    render: (entries) => table("Timeline", entries, (entry) => entry.at + entry.what, {
      When: (entry) => at(entry.at),
      What: (entry) => badge(entry.what, entry.tone),
      Detail: (entry) => entry.detail,
    }),
  }).element;
}
