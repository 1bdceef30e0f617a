import { get } from "../api.js";
import { chart } from "../chart.js";
import { h } from "../dom.js";
import { bytes } from "../format.js";
import { live } from "../live.js";
import { empty, figures, heading } from "../widgets.js";

const amount = (value) => value.toLocaleString("en", { maximumFractionDigits: value < 1 ? 3 : value < 100 ? 1 : 0 });
const hours = (period) => period.sandbox_seconds / 3600;
const memoryHours = (period) => period.memory_mb_seconds / 1024 / 3600;
const storedHours = (period) => period.stored_byte_seconds / 2 ** 30 / 3600;
const tick = (time) => time.toLocaleDateString(undefined, { month: "short", day: "numeric", timeZone: "UTC" });

function month({ total, items }) {
  if (!total.sandbox_seconds && !total.stored_byte_seconds) return empty("Nothing has been used this month", "Start a sandbox with `yurt create`, and its time is counted here.");
  const days = items.map((period) => ({ ...period, at: period.start }));
  const daily = (title, series) => chart(title, days, series, { format: amount, tick, least: 0.002, bars: true });
  return [
    figures({
      Sandboxes: [amount(hours(total)), "hours"],
      Memory: [amount(memoryHours(total)), "GiB-hours"],
      Storage: [amount(storedHours(total)), "GiB-hours"],
      Sent: [bytes(total.egress_sent_bytes)],
      Received: [bytes(total.egress_received_bytes)],
    }),
    h("div", { class: "charts" },
      daily("Sandbox hours", { Hours: hours }),
      daily("Memory, in GiB-hours", { "GiB-hours": memoryHours }),
      daily("Traffic, in MiB", { MiB: (period) => (period.egress_sent_bytes + period.egress_received_bytes) / 2 ** 20 })),
  ];
}

export function usagePage({ signal }) {
  return [heading("Usage"), h("p", { class: "quiet" }, "This project's month so far, by UTC days."), live(signal, { load: () => get("/usage/history", signal), render: month }).element];
}
