// What a sandbox has reached, what it was refused, and the policy that decides.

import { action, form, notify } from "../actions.js";
import { call, get, path, withQuery } from "../api.js";
import { h } from "../dom.js";
import { bytes, count, destination, rule } from "../format.js";
import { live } from "../live.js";
import { mayAct } from "../session.js";
import { ago, badge, code, empty, facts, field, link, quiet, section, table } from "../widgets.js";

const refusalsRead = 500;
const mostRows = 200;

// The entry that would admit a refused destination and no other, if the policy lacks only that.
// The guest chose the name, so one that would read as a wildcard or a range gets none. Without
// its port, an entry would also lift any limits that the host has on another.
export function entryFor({ host = "", port, rule: why }) {
  const single = /^[a-z\d_-]+(\.[a-z\d_-]+)*$/.test(host) || /^[\da-f]*:[\da-f:]*:[\da-f]*$/.test(host);
  return single && port && why?.startsWith("the sandbox's policy does not allow ") ? destination({ host, port }) : null;
}

// One row for each missing entry, and otherwise for each host and cause. A lookup is left
// out if a connection has followed it, or still may.
function gather(events) {
  const dialled = new Set(events.filter(({ port }) => port).map(({ host }) => host));
  const telling = events.filter(({ host, port, at }) => port || (!dialled.has(host) && Date.now() - Date.parse(at) > 30_000));
  const groups = Map.groupBy(telling, (event) => entryFor(event) ?? `${event.host} ${event.rule}`);
  return [...groups].map(([key, all]) => ({ ...all[0], key, entry: entryFor(all[0]), times: all.reduce((sum, event) => sum + (event.count || 1), 0) }));
}

export function trafficTab({ id, signal }) {
  const route = path`/sandboxes/${id}`;
  const allow = async (entry) => {
    await call("PATCH", `${route}/network`, { body: { allow: [entry] } });
    notify(["This sandbox may now reach ", code(entry)]);
    traffic.refresh();
  };
  // Rows are only ever added at the end, so that a guest cannot move another host under the pointer.
  const rows = new Map();
  const accumulate = (events) => {
    for (const row of gather(events)) {
      if (rows.has(row.key) || rows.size < mostRows) rows.set(row.key, row);
    }
    return [...rows.values()];
  };

  const remedy = ({ entry }, { network, state }) => {
    if (!entry) return null;
    if (network?.allow?.some((each) => (each.host ?? each) === entry)) return badge("added", "good");
    return mayAct() && state !== "deleted" && action("Allow", () => allow(entry), { "aria-label": `Allow ${entry}` });
  };
  const denied = (refusals, sandbox) => (refusals.length === 0
    ? empty("Nothing has been denied", sandbox.network ? "What the policy refuses appears here." : "This sandbox has no network, so its attempts are not recorded. Allow a host to give it one.")
    : table("Denied", refusals, ({ key }) => key, {
      Destination: ({ entry, host }) => code(entry ?? host),
      Why: (refusal) => (refusal.entry ? "the policy has no entry for it" : refusal.rule),
      Times: (refusal) => count(refusal.times),
      Last: (refusal) => ago(refusal.at),
      Remedy: (refusal) => remedy(refusal, sandbox),
    }));
  const reached = ({ items }) => (items.length === 0
    ? empty("It has reached nothing", "Each destination appears here within a few seconds.")
    : table("Reached", items, (item) => `${destination(item)} ${item.protocol}`, {
      Destination: (item) => [item.host ? code(destination(item)) : "all others", " ", quiet(item.protocol)],
      Connections: (item) => count(item.connections),
      Sent: (item) => bytes(item.sent_bytes),
      Received: (item) => bytes(item.received_bytes),
      Last: (item) => ago(item.last_at),
    }));
  const entries = (list) => list?.length > 0 && list.map((entry) => h("span", { class: "label", title: rule(entry) }, rule(entry)));
  const policy = ({ network, state }) => [
    facts({ Allows: entries(network?.allow) || "nothing", Denies: entries(network?.deny), Credentials: entries(network?.credentials) }),
    mayAct() && state !== "deleted" && form(({ host }) => allow(host.trim()),
      field("Another host", h("input", { name: "host", required: true, placeholder: "api.example.com", autocapitalize: "off", spellcheck: "false" })), h("button", {}, "Allow it")),
  ];

  const traffic = live(signal, {
    every: 3000,
    load: () => Promise.all([route, `${route}/traffic`, withQuery("/audit", { sandbox: id, verdict: "denied", limit: refusalsRead })].map((each) => get(each, signal))),
    render: ([sandbox, counts, refusals]) => [
      section("Policy", policy(sandbox)),
      section("Denied", denied(accumulate(refusals.items), sandbox)),
      section("Reached", reached(counts)),
      h("p", {}, link(withQuery("/audit", { sandbox: id }), "Each refusal and each use of a credential is in the audit log.")),
    ],
  });
  return traffic.element;
}
