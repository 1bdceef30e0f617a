// The parts that pages have in common.

import { path, withQuery } from "./api.js";
import { h } from "./dom.js";
import { instant, relative } from "./format.js";

const tones = {
  good: ["running", "ready", "injected", "allowed"],
  resting: ["paused", "suspended", "changed"],
  bad: ["failed", "denied", "lost", "unavailable"],
  over: ["deleted", "cancelled"],
};

export function badge(text, tone = Object.keys(tones).find((name) => tones[name].includes(text)) ?? "busy") {
  return h("span", { class: `badge ${tone}` }, text.replace("_", " "));
}

export const code = (text) => h("code", {}, text);
export const quiet = (...children) => h("span", { class: "quiet" }, children);
export const link = (route, ...children) => h("a", { href: `#${route}` }, children);
export const sandboxLink = (id) => link(path`/sandboxes/${id}`, code(id));
export const ago = (time) => h("time", { datetime: time, title: instant(time) }, relative(time));
export const at = (time) => h("time", { datetime: time, title: time }, instant(time));
export const stack = (...lines) => lines.flat().filter(Boolean).map((line) => h("div", {}, line));

export const heading = (title, ...beside) => h("div", { class: "heading" }, h("h1", { tabindex: -1 }, title), beside);
export const section = (title, ...children) => h("section", { "data-key": title }, h("h2", {}, title), children);

// Shows `this` in a sentence as code, as the API's messages mean it.
export const prose = (text) => text.split("`").map((part, i) => (i % 2 ? code(part) : part));

export const empty = (title, advice, ...more) => h("div", { class: "empty" }, h("p", {}, h("strong", {}, title)), h("p", {}, prose(advice)), more);

export function failure(error, stale = false) {
  return h("div", { class: "failure", role: "alert", "data-key": "failure" },
    h("p", {}, prose(error.message.replace(/^./, (first) => first.toUpperCase()))),
    stale && h("p", {}, "What is below may be out of date. The console keeps trying."),
    // It changes at each try, and would be read out again.
    error.requestID && h("p", { class: "quiet", "aria-live": "off" }, "Request ", code(error.requestID)));
}

// columns maps each heading to what makes its cell.
export function table(label, items, key, columns) {
  return h("div", { class: "table", role: "group", "aria-label": label, tabindex: 0, "data-key": label },
    h("table", { "aria-label": label },
      h("thead", {}, h("tr", {}, Object.keys(columns).map((name) => h("th", { scope: "col" }, name)))),
      h("tbody", {}, items.map((item) => h("tr", { "data-key": key(item) }, Object.values(columns).map((cell) => h("td", {}, cell(item))))))));
}

export function facts(entries) {
  return h("dl", { class: "facts" }, Object.entries(entries).map(([name, value]) => value && h("div", { "data-key": name }, h("dt", {}, name), h("dd", {}, value))));
}

export function figures(entries) {
  return h("dl", { class: "figures" }, Object.entries(entries).map(([name, [value, note]]) => h("div", {}, h("dt", {}, name), h("dd", {}, h("b", {}, value), note && quiet(note)))));
}

export function meter(label, value, max, text) {
  return h("span", { class: "meter" }, h("meter", { "aria-label": label, value, max, high: max * 0.85 }), text);
}

export const field = (label, control) => h("label", {}, h("span", {}, label), control);

// choices maps each value to its text.
export function select(name, choices, chosen) {
  return h("select", { name }, Object.entries(choices).map(([value, text]) => h("option", { value, selected: value === chosen }, text)));
}

export const anyOf = (values, any) => ({ "": any, ...Object.fromEntries(values.map((value) => [value, value.replace("_", " ")])) });

// Keeps its fields in the address, so that a view can be shared and gone back to.
export function filters(route, ...fields) {
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = withQuery(route, Object.fromEntries([...new FormData(event.target)].map(([name, value]) => [name, String(value).trim()])));
  };
  return h("form", { class: "fields", onsubmit }, fields, h("button", { id: "apply" }, "Apply"));
}

export const showMore = (list, grow) => list.more && h("button", { "data-key": "more", onclick: grow }, "Show more");
