// Tests the HTML report written by `allot simulate --report`.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

import { definePageTest, getTableRows, waitForText } from "./fixture.mjs";

// With 4 CPUs, the second job waits 100 s for the first. With 8 CPUs, neither job waits.
const LOG = "job,user,submit,run,cpus\n1,ann,0,100,4\n2,<b>bob,0,100,1\n";

function writeInputFiles(cluster) {
  cluster.writeFile("<!--<script>.csv", LOG);
  cluster.writeFile("four.yaml", "agents: [{id: n, resources: 'cpus:4'}]");
  cluster.writeFile("<i>.yaml", "agents: [{id: n, resources: 'cpus:8'}]");
  return "simulate <!--<script>.csv -f four.yaml --tenants user --versus file=<i>.yaml";
}

definePageTest("the report compares two runs, and is self-contained", async (cluster, openPage) => {
  const simulate = writeInputFiles(cluster);
  cluster.runAllot(`${simulate} --report out.html`);
  const page = await openPage(pathToFileURL(join(cluster.directory, "out.html")).href);
  await waitForText(page.locator("h1"), "<!--<script>.csv");
  await waitForText(page.locator("th"), "As given file=<i>.yaml");
  await waitForText(page.locator("p").first(), "As given: --file four.yaml --tenants user.");
  await waitForText(getTableRows(page, "Totals"), "Mean wait 50s 0s");

  for (const summary of await page.locator("summary").all()) await summary.click();
  await waitForText(
    getTableRows(page, "Mean wait by a job's cpus"),
    /^up to 1 As given 1 .* 3 to 4 As given/,
  );
  await waitForText(getTableRows(page, "Mean wait by team, most jobs first"), "As given 1 1m40s");
  const painted = await page.locator("canvas").evaluateAll((canvases) =>
    canvases.map((canvas) => {
      const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
      // #2f6fde is the color of the first run's series.
      return data.some((red, i) => red === 0x2f && data[i + 1] === 0x6f && data[i + 2] === 0xde);
    }),
  );
  assert.deepEqual(painted, [true, true, true, true]);

  cluster.runAllot(`${simulate} --report again.html`);
  const readOutput = (name) => readFileSync(join(cluster.directory, name), "utf8");
  assert.equal(readOutput("again.html"), readOutput("out.html"));
});

definePageTest("rejects a report path that is another input or output file", (cluster) => {
  const simulate = writeInputFiles(cluster);
  for (const file of ["<!--<script>.csv", "./four.yaml", "<i>.yaml", "new --starts ./new"]) {
    assert.throws(
      () => cluster.runAllot(`${simulate} --report ${file}`),
      /--report would overwrite/,
    );
  }
  assert.throws(
    () => cluster.runAllot(`${simulate} --report no/such.html`),
    /cannot write output file no\/such/,
  );
});
