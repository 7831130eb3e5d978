// Measures the load time and longest frame of each `allot web` view while allocations change.
//
// Usage: node benchmarks/page.mjs [CLUSTER_FILE TASK_FILE]
// The files use the formats of allot_place_tasks. The default is a cluster of 50,000 machines.
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { resolve as resolvePath } from "node:path";
import { promisify } from "node:util";

import { TestCluster, launchBrowser, getProgramPath } from "../tests/web/test_cluster.mjs";

const GOAL_MS = 2000;
const FRAME_SAMPLING_MS = 6000;
const CHURN_BATCH_SIZE = 200;

const VIEWS = [
  ["/", ".utilization"],
  ["/teams", ".gauge"],
  ["/machines", ".tile"],
  ["/queue", "tbody tr"],
  ["/timeline", ".timeline-bar"],
  ["/usage", "tbody tr"],
  ["/what-if", "form"],
];

const sleepMs = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Creates 500 teams whose 100,000 allocations use every GPU, and 2,000 waiting demands. */
function fillLargeCluster(cluster) {
  const agents = Array.from({ length: 50_000 }, (_, i) => ({
    id: `n${i}`,
    resources: "cpus:64;mem:512G;gpus[DEVICES]:8",
    attributes: { rack: `r${Math.floor(i / 40)}` },
  }));
  cluster.runAllot("apply -f", cluster.writeFile("cluster.json", JSON.stringify({ agents })));
  const setDemand = (team, id, count, hours) =>
    cluster.runAllot(
      `demand set f${team} ${id} --unit gpus:4;cpus:16 --count ${count} --duration ${hours}h --auto-accept`,
    );
  for (let team = 0; team < 500; ++team) {
    cluster.runAllot(`framework add f${team} --role org${team % 20}/team${team} --on-demand`);
    setDemand(team, "base", 200, 1 + (team % 24));
  }
  for (let i = 0; i < 2000; ++i) setDemand(i % 500, `more${i}`, 1, 2);
}

/**
 * Repeatedly releases a batch of allocations, which the server immediately grants again, until
 * `isFinished()`. Returns the number released.
 */
async function generateChurn(cluster, isFinished) {
  const runAllot = async (...args) =>
    (await promisify(execFile)(getProgramPath("allot"), ["--server", cluster.address, ...args]))
      .stdout;
  let released = 0;
  while (!isFinished()) {
    const { allocations } = JSON.parse(await runAllot("allocation", "list", "churn", "-o", "json"));
    const ids = allocations.map(({ id }) => id);
    if (ids.length > 0) await runAllot("allocation", "release", "churn", ...ids);
    released += ids.length;
    await sleepMs(100);
  }
  return released;
}

/** Evaluated in the page. Resolves to the longest interval between two frames, in milliseconds. */
const LONGEST_FRAME_SCRIPT = `new Promise((resolve) => {
  const startTime = performance.now();
  let [last, longest] = [startTime, 0];
  const onFrame = () => {
    longest = Math.max(longest, performance.now() - last);
    last = performance.now();
    last - startTime < ${FRAME_SAMPLING_MS} ? requestAnimationFrame(onFrame) : resolve(longest);
  };
  requestAnimationFrame(onFrame);
})`;

async function measureViews(cluster, browser) {
  const page = await cluster.openPage(browser, "/what-if");
  for (const [path, selector] of VIEWS) {
    const startTime = performance.now();
    await page.goto(path);
    await page.locator(selector).first().waitFor();
    const loadTimeMs = Math.round(performance.now() - startTime);
    const longestFrameMs = Math.round(await page.evaluate(LONGEST_FRAME_SCRIPT));
    const state = await page.getByRole("status").innerText();
    const verdict = `goal ${GOAL_MS}: ${loadTimeMs <= GOAL_MS ? "met" : "MISSED"}`;
    console.log(
      `page ${path.padEnd(10)} usable in ${loadTimeMs} ms (${verdict}); longest frame ${longestFrameMs} ms; ${state}`,
    );
  }
}

const [clusterFile, taskFile] = process.argv.slice(2).map((path) => resolvePath(path));
const cluster = new TestCluster();
const browser = await launchBrowser();
try {
  await cluster.startServer();
  if (clusterFile) {
    cluster.runAllot("apply -f", clusterFile);
    cluster.runProgram(getProgramPath("allot_place_tasks"), [
      "--server",
      cluster.address,
      taskFile,
      "--demands",
    ]);
  } else {
    fillLargeCluster(cluster);
  }
  cluster.runAllot("framework add churn --role churn --on-demand");
  cluster.runAllot(`demand set churn d --unit cpus:0.01 --count ${CHURN_BATCH_SIZE} --auto-accept`);
  cluster.runAllot("demand set churn never --unit cpus:1000000");

  let startTime = performance.now();
  await cluster.startWeb();
  const stateUrl = `${cluster.url}/api/connection-state`;
  while (!(await (await fetch(stateUrl)).json()).lastSyncTime) await sleepMs(50);
  console.log(
    `page: allot web read the cluster in ${Math.round(performance.now() - startTime)} ms`,
  );

  let isFinished = false;
  startTime = performance.now();
  const [released] = await Promise.all([
    generateChurn(cluster, () => isFinished),
    measureViews(cluster, browser).finally(() => (isFinished = true)),
  ]);
  const rate = Math.round((released * 1000) / (performance.now() - startTime));
  const [, peak] = /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${cluster.web.pid}/status`, "utf8"));
  console.log(`page: ${rate} allocations replaced a second; at most ${Math.round(peak / 1024)} MB`);
} finally {
  await cluster.close();
  await browser.close();
}
