import { action } from "../actions.js";
import { call, get, getPages, path } from "../api.js";
import { h } from "../dom.js";
import { count, duration, size } from "../format.js";
import { live } from "../live.js";
import { mayAct } from "../session.js";
import { ago, badge, code, empty, facts, heading, link, quiet, section, showMore, stack, table } from "../widgets.js";
import { streamOutput } from "./commands.js";
import { startSandbox } from "./sandboxes.js";

const buildLink = (id) => link(path`/templates/${id}`, code(id));
const took = ({ created_at, finished_at }) => finished_at && duration(Date.parse(finished_at) - Date.parse(created_at));

function starter({ name, shared, tags }) {
  // The empty template that images start from has no program to run.
  return (shared ? name !== "scratch" : tags.latest) && action("New sandbox", () => startSandbox(name), { "aria-label": `New sandbox from ${name}` });
}

export function templatesPage({ signal }) {
  let pages = 1;
  const lists = live(signal, {
    every: 5000,
    load: () => Promise.all([get("/templates", signal), getPages("/builds", { limit: 25 }, pages, signal)]),
    render: ([templates, builds]) => [
      templates.items.length === 0 ? empty("There are no templates", "No host has joined, and this project has built none.") : table("Templates", templates.items, ({ name }) => name, {
        Template: ({ name }) => h("strong", {}, name),
        Tags: ({ shared, tags }) => (shared ? quiet("installed on the hosts") : stack(Object.entries(tags).map(([tag, version]) => h("span", {}, `${tag} `, buildLink(version))))),
        Versions: ({ shared, versions }) => !shared && count(versions),
        ...(mayAct() && { Use: starter }),
      }),
      section("Builds", builds.items.length === 0
        ? empty("Nothing has been built", "In a folder with a Dockerfile, run `yurt template build NAME .`")
        : table("Builds", builds.items, ({ id }) => id, {
          Build: ({ id }) => buildLink(id),
          Template: (build) => build.template,
          State: (build) => badge(build.state),
          From: (build) => build.source,
          Started: (build) => ago(build.created_at),
          Took: took,
        }),
      showMore(builds, () => {
        pages++;
        lists.refresh();
      })),
    ],
  });
  return [heading("Templates"), lists.element];
}

export function buildPage({ parts: [id], signal }) {
  const route = path`/builds/${id}`;
  const record = live(signal, {
    load: () => get(route, signal),
    render: (build) => [
      facts({
        State: badge(build.state), Error: build.error, Template: build.template, From: build.source,
        Size: build.resources && size(build.resources), Started: ago(build.created_at), Took: took(build),
      }),
      mayAct() && build.state === "building" && action("Cancel the build", () => call("POST", `${route}/cancel`).finally(record.refresh), { class: "danger" }),
    ],
  });
  return [
    heading(["Build ", code(id)]),
    record.element,
    section("Log", mayAct()
      ? streamOutput(`${route}/events`, signal, { onExit: record.refresh })
      : empty("This key cannot read a build's log", "Its role is viewer. Sign in with a member's key, which `yurt key create` makes.")),
  ];
}
