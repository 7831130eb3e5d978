// Tests authorization, request validation and the escaping of user-supplied names.
import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";

import { definePageTest, getTableRows, waitForText } from "./fixture.mjs";
import { getProgramPath } from "./test_cluster.mjs";

const MARKUP = `<img/src=x/onerror=alert(1)>"'&amp;$(touch\${IFS}ran)`;
const ROLE = "<b>&lt";

async function sendRequest(url, options) {
  const [response] = await once(request(url, options).end(), "response");
  response.resume();
  return response;
}

definePageTest(
  "escapes names in every view, and never exposes payloads",
  async (cluster, openPage) => {
    await cluster.startServer();
    cluster.runAllot("agent add --resources gpus[DEVICES]:1 --attribute", `rack=${MARKUP}`, MARKUP);
    cluster.runAllot("framework add --on-demand --role", ROLE, "--label", `user=${MARKUP}`, MARKUP);
    const job = "demand set --unit gpus:1 --count 2 --once --auto-accept --duration 1h --payload";
    cluster.runAllot(
      job,
      cluster.writeFile("payload", "s3cret"),
      "--label",
      `name=${MARKUP}`,
      MARKUP,
      MARKUP,
    );
    cluster.runAllot("agent drain --at +5h --reason", MARKUP, MARKUP);
    await cluster.startWeb();

    const page = await openPage("/");
    const bodies = [];
    page.on("response", (response) => bodies.push(response.text().catch(() => "")));
    const name = encodeURIComponent(MARKUP);
    for (const [path, text] of [
      ["/", ROLE],
      ["/teams", ROLE],
      [`/machines?q=${name}`, MARKUP],
      [`/machine?id=${name}`, `name=${MARKUP}`],
      [`/machine?id=${name}x`, "<img/src"],
      [`/queue?why=${name}/${name}`, `Demand ${MARKUP}`],
      ["/timeline", `: ${MARKUP}`],
      ["/usage?by=user", MARKUP],
      [`/what-if?agent=${name}`, `${MARKUP}/${MARKUP}`],
    ]) {
      await page.goto(path);
      await waitForText(page.locator("main"), text);
      assert.equal(await page.locator("img, b:text-is('<')").count(), 0, path);
    }
    const responseText = (await Promise.all(bodies)).join();
    assert.ok(responseText.includes("onerror") && !/s3cret|czNjcmV0/.test(responseText));

    const command = await page.locator("pre").textContent();
    cluster.runProgram("sh", ["-c", command.replace("allot", getProgramPath("allot"))]);
    assert.match(cluster.runAllot("agent get -o json", MARKUP), /DRAIN_STATE_DRAINING/);
    assert.ok(!existsSync(join(cluster.directory, "ran")));
  },
);

definePageTest("the Content Security Policy blocks injected scripts", async (cluster, openPage) => {
  await cluster.startServer();
  await cluster.startWeb();
  const page = await openPage("/");
  await assert.rejects(page.addScriptTag({ content: "document.title = 'in'" }));
  assert.notEqual(await page.title(), "in");
  cluster.errors.length = 0;
});

definePageTest("accepts only read requests with an allowed Host header", async (cluster) => {
  await cluster.startServer();
  await cluster.startWeb("--allow-host", "Allot.example");
  const getStatusCode = async (path, options) =>
    (await sendRequest(cluster.url + path, options)).statusCode;
  for (const [host, expected] of [
    ["localhost:1", 200],
    ["allot.EXAMPLE", 200],
    ["other.example", 403],
    ["localhost.other.example", 403],
  ]) {
    assert.equal(await getStatusCode("/", { headers: { host } }), expected, host);
    assert.equal(
      await getStatusCode("/api/connection-state", { headers: { host } }),
      expected,
      host,
    );
  }
  assert.equal(await getStatusCode("/api/what-if", { method: "POST" }), 405);
  assert.equal(
    await getStatusCode("/api/usage", { headers: { "sec-fetch-site": "cross-site" } }),
    403,
  );
  assert.equal(await getStatusCode("/api/usage?by=colour"), 400);
  assert.equal(await getStatusCode("/api/explain?framework=%ff&demand=d"), 400);
  assert.equal(await getStatusCode("/data/allot.db"), 404);

  const matchFailure = (status, stderr) => (error) =>
    error.status === status && stderr.test(error.stderr);
  assert.throws(
    () => cluster.runAllot("web --listen 0.0.0.0:0"),
    matchFailure(2, /--allow-remote/),
  );
  assert.throws(
    () => cluster.runAllot("web --listen 7458"),
    matchFailure(2, /IPv4 address and a port/),
  );
  assert.throws(
    () => cluster.runAllot("web --listen", new URL(cluster.url).host),
    matchFailure(1, /in use/),
  );
});

definePageTest(
  "shows only authorized objects, and reports that others are hidden",
  async (cluster, openPage) => {
    const formatPrincipal = (name, permissions) =>
      `  - name: ${name}\n    ${cluster.runAllot(`token new ${name}.token`).trim()}\n    ${permissions}\n`;
    const ops = `principals:\n${formatPrincipal("ops", "operator: true")}`;
    cluster.writeFile("access.yaml", ops + formatPrincipal("ann", "scheduler: {roles: [a]}"));
    await cluster.startServer("--access-file", "access.yaml");
    cluster.runAllot("--token-file ops.token agent add n1 --resources cpus:2");
    for (const [principal, name] of [
      ["ann", "own"],
      ["ops", "hidden"],
    ]) {
      cluster.runAllot(
        `--token-file ${principal}.token framework add ${name} --role a --on-demand`,
      );
      cluster.runAllot(
        `--token-file ${principal}.token demand set ${name} d --unit cpus:1 --auto-accept`,
      );
      cluster.runAllot(`--token-file ${principal}.token demand set ${name} big --unit cpus:3`);
    }
    await cluster.startWeb("--token-file", "ann.token");

    const page = await openPage("/queue");
    await waitForText(page.locator(".banner"), "Principal ann can view");
    await waitForText(getTableRows(page, "Queue").locator("b"), /^own\/big$/);
    await page.goto("/what-if?agent=n1");
    await waitForText(page.getByRole("alert"), "Permission denied");
    await page.goto("/machines");
    await page.getByTitle("cpus: 50% a, 50% others").waitFor();
    await page.goto("/machine?id=n1");
    await waitForText(page.locator("main"), "permission to view 1 of the allocations.");
    assert.doesNotMatch(await page.content(), /hidden<|hidden\//);

    cluster.writeFile("access.yaml", ops);
    cluster.server.kill("SIGHUP");
    await waitForText(page.locator(".banner"), /^The server rejected the request from allot web/);
    await waitForText(page.locator("main"), /^Machine$/);
    assert.equal((await sendRequest(`${cluster.url}/api/machines`)).statusCode, 503);
  },
);
