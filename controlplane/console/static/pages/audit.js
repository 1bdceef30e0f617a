import { getPages } from "../api.js";
import { h } from "../dom.js";
import { destination, plural } from "../format.js";
import { live } from "../live.js";
import { anyOf, at, badge, code, empty, field, filters, heading, quiet, sandboxLink, select, showMore, stack, table } from "../widgets.js";

const verdicts = ["injected", "denied", "rate_limited", "unavailable", "changed"];
// A search that names no sandbox reads all of the time that it covers.
const spans = { 1: "the last hour", 24: "the last day", 168: "the last week", 0: "any time" };

function what(event) {
  if (event.action) return stack(h("span", {}, code(event.action), " ", event.credential), event.detail && h("div", { class: "quiet clamped" }, event.detail));
  return stack(
    event.host && code([event.method, destination(event) + (event.path ?? "")].filter(Boolean).join(" ")),
    quiet(event.protocol && `${event.protocol}: `, event.rule, event.count > 0 && ` (${plural(event.count, "refusal")})`));
}

export function auditPage({ query: { verdict, sandbox, credential, host, hours: asked }, signal }) {
  const hours = Object.hasOwn(spans, asked) ? asked : sandbox ? "0" : "168";
  const since = hours === "0" ? "" : new Date(Date.now() - Number(hours) * 3_600_000).toISOString();
  let pages = 1;
  const list = live(signal, {
    every: 5000,
    load: () => getPages("/audit", { verdict, sandbox, credential, host, since }, pages, signal),
    render: (found) => (found.items.length === 0
      ? empty("Nothing matches", "Refusals, uses of credentials and changes are recorded here. Clear a filter, or choose a longer time.")
      : [table("Audit log", found.items, ({ id }) => id, {
        When: (event) => at(event.at),
        Verdict: (event) => badge(event.verdict),
        What: what,
        Sandbox: (event) => stack(event.sandbox && sandboxLink(event.sandbox), event.user_id && quiet(event.user_id)),
        "Credential or actor": (event) => (event.actor ? code(event.actor) : event.credential),
      }), showMore(found, () => {
        pages++;
        list.refresh();
      })]),
  });
  return [
    heading("Audit log"),
    filters("/audit",
      field("Verdict", select("verdict", anyOf(verdicts, "any"), verdict)),
      field("Sandbox", h("input", { name: "sandbox", value: sandbox })),
      field("Host", h("input", { name: "host", value: host })),
      field("Credential", h("input", { name: "credential", value: credential })),
      field("In", select("hours", spans, hours))),
    list.element,
  ];
}
