// The console in Chromium. The tests go in order, in a project that starts empty.

import assert from "node:assert/strict";
import { test } from "node:test";

import { api, go, inspect, sees, signedIn, visit } from "./harness.mjs";

const markup = `<img src=x onerror="alert(1)"><script>alert(2)</script><b>bold</b>`;
const button = (page, name) => page.getByRole("button", { name, exact: true });
const row = (page, table, text) => page.getByRole("table", { name: table }).getByRole("row").filter({ hasText: text });
const output = (page) => page.getByRole("group", { name: "Output" });
const noMarkup = async (page) => assert.equal(await page.locator("main img, main script, main :is(td, .screen) b").count(), 0);
const run = (cmd) => api("POST", `/sandboxes/${id}/commands`, { cmd });

let id;

test("signing in and out, by keyboard", async (t) => {
  const page = await visit(t, "#/credentials");
  const enter = async (text) => {
    await page.keyboard.insertText(text);
    await page.keyboard.press("Enter");
  };
  await page.getByLabel("API key").waitFor();
  await enter("not a key");
  await sees(page.getByRole("alert"), "That is not a key");
  await enter("yurt_wrong");
  await sees(page.getByRole("alert"), "Request");
  await inspect(page, "sign-in");

  await enter(`export YURT_API_KEY='${process.env.CONSOLE_KEY}'`);
  await sees(page, "yurt credential set");
  assert.deepEqual([await page.context().cookies(), await page.evaluate(() => localStorage.length)], [[], 0]);
  await page.reload();
  await sees(page, "console/agents");

  const second = await page.context().newPage();
  await second.goto(process.env.YURT_URL);
  await sees(second, "This project has no sandboxes");
  await inspect(second, "empty");
  await go(second, `key=${(await api("POST", "/keys", { name: "planted" })).key}`);
  await sees(second, "This link has the key planted");
  await button(second, "Cancel").click();
  await sees(second, "This project has no sandboxes");
  assert.equal(await second.evaluate(() => sessionStorage.getItem("key")), process.env.CONSOLE_KEY);

  const away = await page.context().newPage();
  await away.goto(process.env.YURT_URL);
  await button(away, "Sign out").waitFor();
  await away.goto(`${process.env.YURT_URL}/healthz`);
  await second.keyboard.press("Shift+Tab");
  await second.keyboard.press("Enter");
  await Promise.all([page, second].map((each) => each.getByLabel("API key").waitFor()));
  await away.goBack();
  await away.getByLabel("API key").waitFor();
  assert.equal(await page.evaluate(() => sessionStorage.length), 0);
});

test("sandboxes appear as they are made, with their use and their forks", async (t) => {
  const page = await signedIn(t, "/");
  assert.doesNotMatch(page.url(), /key=/);
  await sees(page.getByRole("status"), "live");
  ({ id } = await api("POST", "/sandboxes", { user_id: markup, metadata: { task: markup }, network: { allow: ["open.console.test"], deny: ["barred.console.test"] } }));
  await row(page, "Sandboxes", id).getByRole("meter", { name: "Memory" }).waitFor();
  await sees(row(page, "Sandboxes", id), markup);
  await noMarkup(page);

  await page.getByRole("link", { name: id }).press("Enter");
  await button(page, "Fork").click();
  const fork = row(page, "Forks", `a fork of ${id}`);
  await sees(fork, "running");
  await inspect(page, "overview");
  await go(page, "/sandboxes");
  await sees(row(page, "Sandboxes", `a fork of ${id}`), "└─");
  await inspect(page, "sandboxes");

  await row(page, "Sandboxes", `a fork of ${id}`).getByRole("link").click();
  await button(page, "Delete").click();
  await button(page.getByRole("dialog"), "Delete").click();
  await sees(page.getByRole("main").getByRole("status"), "deleted");
  assert.deepEqual((await api("GET", "/sandboxes")).items.map((sandbox) => sandbox.id), [id]);
});

test("running a command, and markup in its output", async (t) => {
  const page = await signedIn(t, `/sandboxes/${id}/commands`);
  const type = async (line) => {
    await page.getByLabel("Command", { exact: true }).fill(line);
    await page.keyboard.press("Enter");
  };
  await type(`echo "six sevens are $((6*7))"; until [ -e /tmp/go ]; do sleep 0.1; done; printf '10%%\\r\\033[32mall\\033[0m done\\n'; echo '${markup}' >&2; exit 3`);
  await sees(output(page), "six sevens are 42");
  await run("touch /tmp/go");
  await sees(page.locator(".caption"), "exit 3");
  await sees(output(page), markup);
  assert.deepEqual((await output(page).innerText()).trim().split("\n").toSorted(), [markup, "all done", "six sevens are 42"]);
  await noMarkup(page);
  await inspect(page, "commands");

  await type("seq 100000; sleep 600");
  await output(page).getByText("100000", { exact: true }).waitFor();
  await sees(output(page), "Only the last 5,000 lines");
  await button(page, "Kill").click();
  await sees(page.locator(".caption"), "SIGKILL");

  await button(page, "Follow the latest").click();
  await run("echo an agent ran th''is");
  await sees(output(page), "an agent ran this");
});

test("the terminal", async (t) => {
  const page = await signedIn(t, `/sandboxes/${id}/terminal`);
  const screen = page.getByRole("group", { name: "Terminal output" });
  const enter = async (line) => {
    await page.keyboard.insertText(line);
    await page.keyboard.press("Enter");
  };
  await button(page, "Open a terminal").press("Enter");
  await sees(screen, `root@${id}`);
  await page.keyboard.type("kept=$((6*8");
  await page.keyboard.press("Backspace");
  await enter("7)); echo answer-$kept; sleep 600");
  await sees(screen, "answer-42");
  await page.keyboard.press("Control+c");
  await sees(screen, "^C");
  await enter(`ls --color -d /etc; echo 'shown${markup}' | cut -c6-; echo "wide-$(tput cols)"`);
  await screen.getByText(markup, { exact: true }).waitFor();
  await noMarkup(page);
  await sees(screen, /^wide-1\d\d$/);
  await inspect(page, "terminal");

  await enter(`stty -echo; printf '\\033[c%.0s' $(seq 5000); echo asked; read -r all; stty echo; echo "answers-$(grep -o c <<<"$all" | wc -l)"`);
  await sees(screen, /^asked$/);
  await page.keyboard.press("Enter");
  await sees(screen, /^answers-[1-9]\d?$/);

  await page.setViewportSize({ width: 600, height: 800 });
  await enter(`until [ $(tput cols) -lt 100 ]; do sleep 0.1; done; echo "narrow-$(tput cols)"`);
  await sees(screen, /^narrow-\d\d$/);
  await page.keyboard.press("F6");
  assert.equal(await page.evaluate(() => document.activeElement.ariaLabel), "Terminal output");

  await page.reload();
  await sees(page, "connected");
  await enter("echo again-$kept; exit 7");
  await sees(screen, "again-42");
  await sees(page.locator(".caption"), "exit 7");
});

test("allowing a denied host", async (t) => {
  const page = await signedIn(t, `/sandboxes/${id}/traffic`);
  const fetchFrom = async (host) => (await run(`curl -s https://${host}.console.test/`)).stdout.trim();
  assert.match(await fetchFrom("wanted"), /does not allow/);
  assert.match(await fetchFrom("barred"), /denies/);
  await row(page, "Denied", "barred.console.test").waitFor();
  assert.equal(await row(page, "Denied", "barred.console.test").getByRole("button").count(), 0);

  await button(page, "Allow wanted.console.test:443").click();
  await sees(row(page, "Denied", "wanted.console.test"), "added");
  assert.equal(await page.evaluate(() => document.activeElement.tagName), "TD");
  assert.equal(await fetchFrom("wanted"), "hello from wanted.console.test");
  assert.deepEqual(await api("GET", `/sandboxes/${id}/network`), { allow: ["open.console.test", "wanted.console.test:443"], deny: ["barred.console.test"] });
  await row(page, "Reached", "wanted.console.test:443").waitFor();

  await page.getByLabel("Another host").fill("not a host");
  await page.keyboard.press("Enter");
  await sees(page.getByRole("alert"), "not a host");
  assert.equal(await page.getByLabel("Another host").inputValue(), "not a host");
  await inspect(page, "traffic");

  const offered = await page.evaluate(async (refusals) => {
    const { entryFor } = await import("/console/pages/traffic.js");
    return refusals.map(([host, port]) => entryFor({ host, port, rule: "the sandbox's policy does not allow it" }));
  }, [["a.test", 22], ["a.test"], ["203.0.113.9", 443], ["2001:db8::1", 53], ["203.0.113.9"], ["*", 443], ["*.test", 443], ["0.0.0.0/0", 80], ["a.test,b.test", 80]]);
  assert.deepEqual(offered, ["a.test:22", null, "203.0.113.9:443", "[2001:db8::1]:53", null, null, null, null, null]);
});

test("watching a sandbox does not wake it", async (t) => {
  const page = await signedIn(t, `/sandboxes/${id}/commands`);
  await output(page).waitFor();
  // With no news of the pause, the page goes on asking the guest.
  await page.route(`**/sandboxes/${id}`, (route) => route.abort());
  await api("POST", `/sandboxes/${id}/pause`);
  await sees(page, "this call does not wake it");
  await sees(page, "The control plane does not answer");
  assert.equal((await api("GET", `/sandboxes/${id}`)).state, "paused");

  await page.unrouteAll();
  await sees(page, "This sandbox is paused");
  await button(page, "Wake").click();
  await output(page).waitFor();
  await page.getByRole("link", { name: "Timeline" }).click();
  await row(page, "Timeline", "pausing").waitFor();
  await row(page, "Timeline", "wanted.console.test").waitFor();
  await inspect(page, "timeline");
});

test("pools, templates, credentials, the audit log and usage", async (t) => {
  await api("PUT", "/credentials/shown", { value: "a-secret", bindings: [{ host: "open.console.test" }], rate_limit: { requests: 100 } });
  const build = await api("POST", "/builds", { name: "broken", image: "plain.console.test/app:1" });
  const page = await signedIn(t, "/pools");
  const open = (name) => page.getByRole("navigation", { name: "Main" }).getByRole("link", { name }).click();
  await page.getByRole("img", { name: "Create latency" }).locator("circle").first().waitFor();
  await page.getByRole("img", { name: "Hit rate" }).locator("circle").first().waitFor();
  await row(page, "Hosts of base", "%").waitFor();
  await inspect(page, "pools");

  await open("Templates");
  await sees(row(page, "Builds", build.id), "failed");
  await inspect(page, "templates");
  await page.getByRole("link", { name: build.id }).click();
  await sees(output(page), "is that a registry?");
  await inspect(page, "build");

  await open("Credentials");
  await sees(row(page, "Credentials", "shown"), "open.console.test");
  await inspect(page, "credentials");

  await open("Audit log");
  await row(page, "Audit log", "credential.set").waitFor();
  await noMarkup(page);
  await inspect(page, "audit");
  await page.getByLabel("Verdict").selectOption("denied");
  await button(page, "Apply").click();
  await page.waitForURL(/verdict=denied/);
  await row(page, "Audit log", "credential.set").waitFor({ state: "hidden" });
  await row(page, "Audit log", "barred.console.test").first().waitFor();

  await open("Usage");
  await page.getByRole("img", { name: "Sandbox hours" }).waitFor();
  await inspect(page, "usage");
});

test("a viewer changes nothing, and is signed out with its key", async (t) => {
  const viewer = await api("POST", "/keys", { name: "viewer", role: "viewer" });
  const page = await signedIn(t, `/sandboxes/${id}/terminal`, viewer.key);
  await sees(page, "This key cannot look inside a sandbox");
  await go(page, `/sandboxes/${id}/traffic`);
  await row(page, "Denied", "barred.console.test").waitFor();
  assert.equal(await page.getByRole("main").getByRole("button").count(), 0);
  await go(page, "/sandboxes/absent");
  await sees(page.getByRole("alert"), "has no sandbox");
  await go(page, "/sandboxes/../keys");
  await sees(page, "There is no such page");

  await api("DELETE", `/keys/${viewer.id}`);
  await sees(page.getByRole("alert"), "That key no longer works");
});
