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
import { PATIENCE, until } from "./support/queues.mjs";

function findChromium() {
  const folders = process.env.PATH.split(delimiter);
  const found = ["chromium", "chromium-browser", "google-chrome"]
    .flatMap((name) => folders.map((folder) => join(folder, name)))
    .find(existsSync);
  return found ?? assert.fail("there is no chromium on PATH");
}

test("a visitor pushes events, two workers share them, and an unacked batch comes back", PATIENCE, async (t) => {
  const server = spawn(process.execPath, [fileURLToPath(new URL("../scripts/serve.mjs", import.meta.url))], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  t.after(() => server.kill());
  const [address] = await once(createInterface(server.stdout), "line");
  const browser = await chromium.launch({ executablePath: findChromium(), args: ["--disable-gpu", "--disable-quic"] });
  t.after(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 1200, height: 800 } });
  page.setDefaultTimeout(PATIENCE.timeout);
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  const texts = (selector) => page.locator(selector).allTextContents();
  const click = (name) => page.getByRole("button", { name, exact: true }).click();

  await page.goto(address);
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
