import assert from "node:assert/strict";
import { test } from "node:test";

import { TestCluster, launchBrowser, TIMEOUT_MS } from "./test_cluster.mjs";

/** Defines a test with its own cluster and browser. Any page error fails the test. */
export function definePageTest(name, body) {
  test(name, async () => {
    const browser = await launchBrowser();
    const cluster = new TestCluster();
    try {
      await body(cluster, (path, options) => cluster.openPage(browser, path, options));
    } finally {
      await cluster.close();
      await browser.close();
    }
    assert.deepEqual(cluster.errors, []);
  });
}

/** Polls `readText` until its result contains or matches `pattern`. */
export async function waitForMatch(readText, pattern) {
  const deadline = Date.now() + TIMEOUT_MS;
  for (;;) {
    const text = await readText();
    if (typeof pattern === "string" ? text.includes(pattern) : pattern.test(text)) return;
    assert.ok(Date.now() < deadline, `no match for ${pattern} after ${TIMEOUT_MS} ms in: ${text}`);
    await new Promise((resolve) => setTimeout(resolve, 50));
  }
}

/** Waits until the text of `locator`, with whitespace collapsed, contains or matches `pattern`. */
export function waitForText(locator, pattern) {
  const readText = async () =>
    (await locator.allInnerTexts()).join(" ").replace(/\s+/g, " ").trim();
  return waitForMatch(readText, pattern);
}

export const getTableRows = (page, table) => page.locator(`table[aria-label="${table}"] tbody tr`);

/**
 * Starts a cluster with 12 GPUs on 3 machines. `vision` has 6 for the next 4 h, which is 2 above
 * its guarantee. `speech` has 0.5, and lends the rest of its guarantee of 8. `big` has a hold on a
 * whole rack, and `quick` is backfilled into that rack.
 */
export async function startBusyCluster(cluster) {
  await cluster.startServer(..."--topology rack --count-by gpus=model --hold-after 1ms".split(" "));
  for (const [id, rack, model] of [
    ["n1", "r1", "A100"],
    ["n2", "r1", "A100"],
    ["n10", "r2", "T4"],
  ]) {
    const attributes = `--attribute rack=${rack} --attribute model=${model}`;
    cluster.runAllot(
      `agent add ${id} --resources cpus:64;gpus[DEVICES]:4;disk(speech):100 ${attributes}`,
    );
  }
  cluster.runAllot("role set vision --guarantee gpus:4 --lend --limit gpus:10");
  cluster.runAllot("role set speech --guarantee gpus:8 --lend");
  for (const [id, role] of [
    ["eyes", "vision/video"],
    ["ears", "speech"],
    ["words", "language"],
  ]) {
    cluster.runAllot(`framework add ${id} --role ${role} --on-demand --label user=${id}-owner`);
  }
  const setDemand = (line) => cluster.runAllot(`demand set ${line} --auto-accept`);
  setDemand("eyes train --unit gpus:3 --gang-size 2 --within rack --duration 4h");
  setDemand("ears tune --unit gpus:0.5 --agent n10");
  setDemand("words big --unit gpus:4 --gang-size 2 --within rack --duration 2h");
  await waitForMatch(() => cluster.runAllot("demand get words big -o json"), "plannedStartTime");
  setDemand("words quick --unit gpus:1 --agent n1 --duration 30m");
  setDemand("words typo --unit gpus:64");
  await cluster.startWeb();
}
