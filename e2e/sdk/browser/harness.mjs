// A browser for the console's tests, and what every page of it must satisfy.

import assert from "node:assert/strict";
import { join } from "node:path";
import { after } from "node:test";

import axe from "axe-core";
import { chromium } from "playwright-core";

const { YURT_URL: url, CONSOLE_KEY: key, CHROMIUM: executablePath, YURT_SCREENSHOTS: screenshots } = process.env;

const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
after(() => browser.close());

export async function api(method, route, body) {
  const response = await fetch(`${url}/api/v1${route}`, { method, headers: { Authorization: `Bearer ${key}` }, body: JSON.stringify(body) });
  const text = await response.text();
  assert.ok(response.ok, `${method} ${route}: ${text}`);
  return text && JSON.parse(text);
}

// Opens an address in a browser that has never been used. The test fails if a page throws,
// breaks its content policy, opens a dialog or asks another host for anything.
export async function visit(t, address = "") {
  const context = await browser.newContext({ viewport: { width: 1280, height: 800 } });
  context.setDefaultTimeout(120_000);
  const faults = [];
  context.on("weberror", (error) => faults.push(error.error().stack));
  context.on("dialog", (dialog) => faults.push(`a dialog: ${dialog.message()}`) && dialog.dismiss());
  context.on("console", (message) => /Content Security Policy|Trusted/.test(message.text()) && faults.push(message.text()));
  context.on("request", (request) => request.url().startsWith(`${url}/`) || faults.push(`a request for ${request.url()}`));
  const page = await context.newPage();
  t.after(async () => {
    if (!t.passed) t.diagnostic(await page.locator("body").innerText());
    await context.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(`${url}/${address}`);
  return page;
}

export async function signedIn(t, route, as = key) {
  const page = await visit(t, `#key=${as}`);
  await page.getByRole("button", { name: "Sign in" }).click();
  await page.getByRole("button", { name: "Sign out" }).waitFor();
  await go(page, route);
  return page;
}

export const go = (page, route) => page.evaluate((to) => (location.hash = to), route);

export const sees = (where, text) => where.getByText(text).filter({ visible: true }).first().waitFor();

// Holds the page to WCAG 2.1 AA in light and in dark, and saves its pictures if YURT_SCREENSHOTS names a folder.
export async function inspect(page, name) {
  await page.getByText("Loading…").first().waitFor({ state: "hidden" });
  if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(axe.source);
  for (const [colorScheme, runOnly] of [["dark", ["color-contrast"]], ["light", ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa"]]]) {
    await page.emulateMedia({ colorScheme });
    if (screenshots) await page.screenshot({ path: join(screenshots, `${name}-${colorScheme}.png`), fullPage: true });
    const { violations } = await page.evaluate((only) => window.axe.run({ runOnly: only, preload: false }), runOnly);
    assert.deepEqual(violations.map(({ id, nodes }) => `${name}, ${colorScheme}: ${id}: ${nodes[0].html} ${nodes[0].failureSummary}`), []);
  }
}
