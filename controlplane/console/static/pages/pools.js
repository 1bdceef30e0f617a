import { get, path, withQuery } from "../api.js";
import { chart } from "../chart.js";
import { h } from "../dom.js";
import { count, duration, mebibytes, percent, size } from "../format.js";
import { live } from "../live.js";
import { session } from "../session.js";
import { ago, badge, empty, failure, field, figures, filters, heading, link, quiet, section, select, table } from "../widgets.js";

const windows = { 900: "15 minutes", 3600: "hour", 86400: "day", 604800: "week" };

const hitRate = ({ creates, hits }) => (creates > 0 ? hits / creates : null);
const known = (value, format) => (value == null ? "–" : format(value));

function poolDetail(pool, stats, view) {
  const tick = (time) => time.toLocaleString(undefined, { weekday: view.window > 3600 ? "short" : undefined, hour: "2-digit", minute: "2-digit", hour12: false });
  const hosts = [...Map.groupBy([...(pool.hosts ?? []), ...stats.hosts], ({ name }) => name).values()].map((parts) => Object.assign({}, ...parts));
  return section(view.host ? `${pool.name} on ${view.host}` : pool.name,
    pool.problem && failure(new Error(pool.problem)),
    figures({
      Creates: [count(stats.total.creates), stats.total.failures > 0 && `${count(stats.total.failures)} failed`],
      "Hit rate": [known(hitRate(stats.total), percent), "found a warm slot"],
      "Median create": [known(stats.total.p50_ms, duration)],
      "99th percentile": [known(stats.total.p99_ms, duration)],
    }),
    stats.total.creates === 0 && stats.total.failures === 0
      ? empty(`No create in the last ${windows[view.window]}`, `Try \`yurt create --pool ${pool.name}\`, or choose a longer time.`)
      : h("div", { class: "charts" },
        chart("Hit rate", stats.points, { Hits: hitRate }, { format: percent, tick, max: 1 }),
        chart("Create latency", stats.points, { Median: (point) => point.p50_ms, "99th percentile": (point) => point.p99_ms }, { format: duration, tick }),
        chart("Creates", stats.points, { All: (point) => point.creates + point.failures || null, Failed: (point) => point.failures || null }, { format: count, tick, bars: true })),
    hosts.length > 0 && table(`Hosts of ${pool.name}`, hosts, ({ name }) => name, {
      Host: ({ name }) => link(withQuery("/pools", { ...view, host: name }), name),
      Warm: (host) => count(host.warm ?? 0),
      Starting: (host) => count(host.starting ?? 0),
      ...(session.caller.role === "operator" && { Claimed: (host) => count(host.claimed ?? 0) }),
      Creates: (host) => count(host.creates ?? 0),
      "Hit rate": (host) => known(hitRate(host), percent),
      Median: (host) => known(host.p50_ms, duration),
      "99th percentile": (host) => known(host.p99_ms, duration),
    }),
    view.host && h("p", {}, link(withQuery("/pools", { ...view, host: "" }), "Show every host")));
}

function hostsSection(signal) {
  return section("Hosts", live(signal, {
    load: () => get("/hosts", signal),
    render: ({ items }) => (items.length === 0 ? empty("No host has joined", "On a local stack, `yurt status` says why.") : table("Hosts", items, ({ name }) => name, {
      Host: (host) => host.name,
      State: (host) => badge(host.state),
      Hypervisor: (host) => host.hypervisor,
      Memory: (host) => mebibytes(host.memory_mb),
      Sandboxes: (host) => count(host.sandboxes),
      Heard: (host) => ago(host.heard_at),
    })),
  }).element);
}

export function poolsPage({ query, signal }) {
  const window = Object.hasOwn(windows, query.window) ? query.window : "3600";
  const pools = live(signal, {
    every: 3000,
    load: async () => {
      const { items } = await get("/pools", signal);
      const pool = items.find(({ name }) => name === (query.pool ?? "base")) ?? items[0];
      return { items, pool, stats: pool && (await get(withQuery(path`/pools/${pool.name}/stats`, { window_seconds: window, host: query.host }), signal)) };
    },
    render: ({ items, pool, stats }) => (!pool ? empty("There are no warm pools", "Creates work without one, and wait for a VM to start. docs/pools.md says how to add one.") : [
      table("Pools", items, ({ name }) => name, {
        Pool: ({ name }) => link(withQuery("/pools", { pool: name, window }), name),
        Template: (each) => [each.template, " ", quiet(size(each.resources))],
        Warm: (each) => `${count(each.warm)} of ${count(each.target)}`,
        Starting: (each) => count(each.starting),
        State: (each) => (each.problem ? badge("cannot fill", "bad") : badge(each.warm < each.target ? "filling" : "ready")),
      }),
      poolDetail(pool, stats, { pool: pool.name, window, host: query.host }),
    ]),
  });
  return [
    heading("Pools", filters("/pools", ["pool", "host"].map((name) => h("input", { type: "hidden", name, value: query[name] })), field("Over the last", select("window", windows, window)))),
    pools.element,
    session.caller.role === "operator" && hostsSection(signal),
  ];
}
