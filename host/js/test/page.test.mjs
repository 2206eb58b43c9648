// The example page in headless Chromium. With EVQ_SCREENSHOT set, a picture of it is saved there.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";
import { PATIENCE, range, until } from "./support/queues.mjs";

function findChromium() {
  const folders = process.env.PATH.split(delimiter);
  const found = ["chromium", "chromium-browser", "google-chrome"]
    .flatMap((name) => folders.map((folder) => join(folder, name)))
    .find(existsSync);
  return found ?? assert.fail("there is no chromium on PATH");
}

/** Serves the example, and returns a function that opens it in one more tab. */
async function browse(t) {
  const server = spawn(process.execPath, [fileURLToPath(new URL("../scripts/serve.mjs", import.meta.url))], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  t.after(() => server.kill());
  const [address] = await once(createInterface(server.stdout), "line");
  const browser = await chromium.launch({ executablePath: findChromium(), args: ["--disable-gpu", "--disable-quic"] });
  t.after(() => browser.close());
  const context = await browser.newContext({ viewport: { width: 1200, height: 800 } });
  context.setDefaultTimeout(PATIENCE.timeout);
  return async () => {
    const page = await context.newPage();
    await page.goto(address);
    return page;
  };
}

/** Runs a function in a tab, on the tab's own connection to one more queue. */
function onQueue(page, body) {
  const opening = `import("evq").then(({ open }) => open("test", { pollMs: 3_600_000, durability: "normal" }))`;
  return page.evaluate(`(globalThis.queue ??= ${opening}).then(${body})`);
}

test("the example outlasts a reload, and two tabs share its events", PATIENCE, async (t) => {
  const newTab = await browse(t);
  const tabs = [await newTab(), await newTab()];
  const texts = async (selector) =>
    (await Promise.all(tabs.map((tab) => tab.locator(selector).allTextContents()))).flat();
  await Promise.all(tabs.map((tab) => tab.getByRole("button", { name: "Push five" }).click()));
  await until(async () => (await texts(".worker li")).length === 10);
  assert.equal(new Set(await texts(".worker li")).size, 10);
  await Promise.all(tabs.map((tab) => tab.reload()));
  await until(async () => (await texts("#log li")).length === 20);
  assert.deepEqual(await texts("#error"), ["", ""]);
});

test("racing tabs finish each event once, and one that fell far behind catches up", PATIENCE, async (t) => {
  const newTab = await browse(t);
  const [first, second, idle] = [await newTab(), await newTab(), await newTab()];
  await onQueue(idle, (queue) => queue.push({ type: "t", worker: "idle", key: "once", lane: "a" }));
  const race = async (queue) => {
    const finished = [];
    for (let count = 0; count < 60; count++) {
      await queue.push({ type: "t", worker: "w", payload: "ü" });
      finished.push((await queue.done(await queue.claimNext("w", { waitMs: Infinity }))).event);
    }
    return finished;
  };
  const finished = await Promise.all([onQueue(first, race), onQueue(second, race)]);
  assert.deepEqual(
    finished.flat().sort((a, b) => a - b),
    range(1, 120),
  );
  const again = await onQueue(idle, (queue) => queue.push({ type: "t", worker: "idle", key: "once" }));
  assert.deepEqual(again, { id: 1, duplicate: true });

  const waiting = onQueue(
    second,
    async (queue) => (await queue.list({ since: 121, waitMs: Infinity }).next()).value.id,
  );
  await onQueue(first, (queue) => queue.prune({ keep: 2 }).then(() => queue.push({ type: "t", worker: "w" })));
  assert.equal(await waiting, 122);
  await idle.reload();
  const state = async (queue) => [
    (await queue.list().toArray()).map(({ id }) => id),
    (await queue.claims().toArray()).map(({ event }) => event),
  ];
  assert.deepEqual(await onQueue(idle, state), [[120, 121, 122], [120]]);
});

test("a visitor pushes events, two workers share them, and an unacked batch comes back", PATIENCE, async (t) => {
  const page = await (await browse(t))();
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  const texts = (selector) => page.locator(selector).allTextContents();
  const click = (name) => page.getByRole("button", { name, exact: true }).click();

  await page.reload();
  await click("Push five");
  const markup = "<img src=x onerror=alert(1)>";
  await page.getByLabel("Type").fill(markup);
  await page.getByLabel("Payload").fill('{"n": 18446744073709551617, "s": "<b>x</b>"}');
  await click("Push");
  await until(async () => (await texts(".worker li")).length === 6);
  assert.deepEqual((await texts(".worker li")).sort(), ["#1", "#2", "#3", "#4", "#5", "#6"]);
  for (const worker of ["#ada", "#bob"]) assert.notDeepEqual(await texts(`${worker} li`), []);
  assert.deepEqual(await texts("#log li:first-child :is(.type, code)"), [
    markup,
    '{"n":18446744073709551617,"s":"<b>x</b>"}',
  ]);
  assert.equal(await page.locator("img, code b").count(), 0);

  await page.getByText("attempt 2", { exact: true }).waitFor();
  assert.deepEqual(new Set(await texts("#deliveries code")), new Set(["shelbi-event/default/0-5"]));
  await click("Ack the batch");
  await page.getByText("shelbi-event/default/5-6").first().waitFor();
  assert.deepEqual(await texts(".badge.acked"), ["acked"]);

  await page.getByLabel("Payload").fill("{oops");
  await click("Push");
  await page.getByRole("alert").getByText("the payload").waitFor();
  if (process.env.EVQ_SCREENSHOT) await page.screenshot({ path: process.env.EVQ_SCREENSHOT });
  assert.deepEqual(faults, []);
});
