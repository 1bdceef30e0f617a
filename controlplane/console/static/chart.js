// Draws figures over time.

import { h, svg } from "./dom.js";
import { instant } from "./format.js";
import { table } from "./widgets.js";

const [width, height, left, right, top, bottom] = [420, 150, 52, 12, 10, 22];

// The least of 1, 2 and 5 times a power of ten that is no less than value.
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 5, 10].find((step) => step * power >= value);
}

// series maps each name to what reads it from a point, or gives null where there is none.
// Each point has its time in at. The axis ends at max, or else at no less than least.
export function chart(title, points, series, { format, tick, max = undefined, least = 2, bars = false }) {
  const readers = Object.entries(series);
  const ceiling = max ?? roundUp(Math.max(least, ...readers.flatMap(([, read]) => points.map((point) => read(point) ?? 0))));
  const step = (width - left - right) / points.length;
  const x = (i) => left + (i + 0.5) * step;
  const y = (value) => height - bottom - (value / ceiling) * (height - top - bottom);

  const plot = ([name, read], n) => {
    const known = points.map((point, i) => ({ i, value: read(point), at: point.at })).filter(({ value }) => value != null);
    const tip = ({ value, at }) => svg("title", {}, `${instant(at)}: ${name} ${format(value)}`);
    // A line is drawn only between neighbours, since nothing is known of a gap.
    const line = known.map(({ i, value }, k) => `${known[k - 1]?.i === i - 1 ? "L" : "M"}${x(i)} ${y(value)}`).join("");
    return svg("g", { class: `series-${n}` }, bars
      ? known.map((each) => svg("rect", { x: x(each.i) - step * 0.4, y: y(each.value), width: step * 0.8, height: y(0) - y(each.value) }, tip(each)))
      : [svg("path", { d: line }), known.map((each) => svg("circle", { cx: x(each.i), cy: y(each.value), r: 2.5 }, tip(each)))]);
  };
  const level = (value) => [
    svg("line", { x1: left, x2: width - right, y1: y(value), y2: y(value) }),
    svg("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, format(value)),
  ];
  const moment = (i, anchor) => svg("text", { x: x(i), y: height - 5, "text-anchor": anchor }, tick(new Date(points[i].at)));

  const cells = readers.map(([name, read]) => [name, (point) => (read(point) == null ? "" : format(read(point)))]);
  return h("figure", { class: "chart", "data-key": title },
    h("figcaption", {}, h("b", {}, title), readers.length > 1 && readers.map(([name], n) => h("span", { class: `legend series-${n}` }, name))),
    svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${title}, as a chart` },
      [0, ceiling / 2, ceiling].map(level), moment(0, "start"), points.length > 1 && moment(points.length - 1, "end"), readers.map(plot)),
    h("details", {}, h("summary", {}, "As a table"),
      table(title, points.filter((point) => readers.some(([, read]) => read(point) != null)), (point) => point.at, { From: (point) => instant(point.at), ...Object.fromEntries(cells) })));
}
