// Figures and times, as people read them.

const digits = (value) => value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 });

export const count = (value) => value.toLocaleString("en");
export const plural = (value, one, many = `${one}s`) => `${count(value)} ${value === 1 ? one : many}`;
export const percent = (share) => `${Math.round(share * 100)}%`;

export function bytes(value) {
  const power = Math.min(5, Math.max(0, Math.floor(Math.log2(value) / 10)));
  return `${digits(value / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}

export const mebibytes = (value) => bytes(value * 2 ** 20);
export const size = ({ vcpus, memory_mb }) => `${plural(vcpus, "vCPU")}, ${mebibytes(memory_mb)}`;

export function duration(milliseconds) {
  const [unit, length] = Object.entries({ d: 86_400_000, h: 3_600_000, min: 60_000, s: 1000 }).find(([, span]) => milliseconds >= span) ?? ["ms", 1];
  return `${digits(milliseconds / length)} ${unit}`;
}

export function relative(time) {
  const age = Date.now() - Date.parse(time);
  const [unit, length] = Object.entries({ d: 86_400_000, h: 3_600_000, min: 60_000 }).find(([, span]) => Math.abs(age) >= span) ?? ["s", 1000];
  const amount = `${Math.floor(Math.abs(age) / length)} ${unit}`;
  if (Math.abs(age) < 5000) return "just now";
  return age > 0 ? `${amount} ago` : `in ${amount}`;
}

export const instant = (time) => new Date(time).toLocaleString(undefined, { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hour12: false });

export const rule = (entry) => (typeof entry === "string" ? entry : [entry.methods?.join(","), entry.host, entry.paths?.join(",")].filter(Boolean).join(" "));

export const destination = ({ host, port }) => (port ? `${host?.includes(":") ? `[${host}]` : host}:${port}` : host);
