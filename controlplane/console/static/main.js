// The frame around the pages, and which page an address means. Addresses are in the
// fragment, since paths such as /sandboxes are E2B's routes.

import { notices } from "./actions.js";
import { get } from "./api.js";
import { sleep } from "./attention.js";
import { h, patch } from "./dom.js";
import { followProject } from "./live.js";
import { auditPage } from "./pages/audit.js";
import { credentialsPage } from "./pages/credentials.js";
import { poolsPage } from "./pages/pools.js";
import { sandboxPage } from "./pages/sandbox.js";
import { sandboxesPage } from "./pages/sandboxes.js";
import { offerPage, signInPage, tokenRefusal } from "./pages/signin.js";
import { buildPage, templatesPage } from "./pages/templates.js";
import { usagePage } from "./pages/usage.js";
import { askOtherTabs, dropKey, onSessionChange, session, signOut } from "./session.js";
import { themePicker } from "./theme.js";
import { badge, empty, failure, heading } from "./widgets.js";

// Each has a page, and some another for one of their items.
const areas = {
  sandboxes: { title: "Sandboxes", page: sandboxesPage, itemPage: sandboxPage },
  pools: { title: "Pools", page: poolsPage },
  templates: { title: "Templates", page: templatesPage, itemPage: buildPage },
  credentials: { title: "Credentials", page: credentialsPage },
  audit: { title: "Audit log", page: auditPage },
  usage: { title: "Usage", page: usagePage },
};

const main = h("main");
const navigation = h("nav", { "aria-label": "Main" });
let signedIn = new AbortController();
let shown = new AbortController();

function parseAddress() {
  const [route, query] = location.hash.slice(1).split(/\?(.*)/s);
  const [, area, ...parts] = route.split("/");
  // Ids are letters and digits, so nothing else in a link reaches a path of the API.
  const known = parts.every((part) => /^[\w-]*$/.test(part));
  return { area: known ? area || "sandboxes" : "", parts, query: Object.fromEntries(new URLSearchParams(query)) };
}

function showPage() {
  shown.abort();
  shown = new AbortController();
  const { area, parts, query } = parseAddress();
  const { title = "Not found", page = lostPage, itemPage = page } = Object.hasOwn(areas, area) ? areas[area] : {};
  const focused = main.contains(document.activeElement) && document.activeElement.id;
  patch(navigation, Object.entries(areas).map(([name, each]) => h("a", { href: `#/${name}`, "aria-current": name === area && "page" }, each.title)));
  document.title = `${parts[0] || title} · Yurt`;
  main.replaceChildren(h("div", { class: "page" }, (parts[0] ? itemPage : page)({ parts, query, signal: AbortSignal.any([shown.signal, signedIn.signal]) })));
  (document.getElementById(focused) ?? main.querySelector("h1")).focus({ preventScroll: true });
}

function lostPage() {
  return [heading("Not found"), empty("There is no such page", "Choose one from the menu.")];
}

function header(signal) {
  const { organisation, project, role } = session.caller;
  const status = h("span", { role: "status" });
  followProject(signal, (error) => patch(status, error ? badge("reconnecting") : badge("live", "good")));
  return h("header", {},
    h("button", { class: "skip", onclick: () => main.querySelector("h1").focus() }, "Skip to the page"),
    h("a", { class: "brand", href: "#/" }, h("img", { src: "console/icon.svg", alt: "" }), "Yurt"),
    navigation,
    h("div", { class: "account" }, status, h("span", { title: `This key's role is ${role}` }, `${organisation}/${project}`), themePicker(), h("button", { onclick: () => signOut() }, "Sign out")));
}

async function start() {
  signedIn.abort();
  const { signal } = (signedIn = new AbortController());
  notices.replaceChildren();
  if (!session.key) return signInPage();
  while (!session.caller) {
    try {
      session.caller = await get("/whoami", signal);
    } catch (error) {
      if (signal.aborted) return;
      document.body.replaceChildren(h("main", { class: "alone" }, heading("Yurt"), failure(error), h("p", {}, "The console keeps trying."), h("button", { onclick: () => signOut() }, "Sign out")));
      await sleep(3000, signal);
    }
  }
  if (session.caller.sandbox) return dropKey(tokenRefusal);
  document.body.replaceChildren(header(signal), main, notices);
  showPage();
}

// `yurt console` passes a key in the fragment, which no server or proxy sees.
function offerKeyInAddress() {
  const [, key] = location.hash.match(/^#key=([\w-]+)$/) ?? [];
  if (key) {
    history.replaceState(null, "", "#/");
    signedIn.abort();
    session.caller = null;
    offerPage(key, start);
  }
  return Boolean(key);
}

onSessionChange(start);
addEventListener("hashchange", () => offerKeyInAddress() || (session.caller && showPage()));
if (!offerKeyInAddress()) {
  askOtherTabs();
  start();
}
