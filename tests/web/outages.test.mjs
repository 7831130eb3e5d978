// Tests that the page recovers from outages, and marks its data as stale during them.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:net";

import { definePageTest, waitForText } from "./fixture.mjs";
import { getProgramPath } from "./test_cluster.mjs";

const getMachineNames = (page) => page.locator(".tile .name");

async function findFreeAddress() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return `127.0.0.1:${port}`;
}

definePageTest(
  "updates live, and recovers from a server restart and a hang",
  async (cluster, openPage) => {
    await cluster.startServer();
    cluster.runAllot("agent add n1 --resources cpus:1");
    await cluster.startWeb();
    const page = await openPage("/machines");
    await waitForText(page.getByRole("status"), "Live");
    cluster.runAllot("agent add n2 --resources cpus:1");
    await waitForText(getMachineNames(page), /^n1 n2$/);

    await cluster.stopProcess(cluster.server);
    await waitForText(
      page.locator(".banner"),
      /^The server is unreachable.* stale: last updated at \d\d:\d\d:\d\d/,
    );
    await waitForText(getMachineNames(page), /^n1 n2$/);
    await cluster.startServer();
    cluster.runAllot("agent remove n1");
    await waitForText(getMachineNames(page), /^n2$/);
    await waitForText(page.getByRole("status"), "Live");
    assert.equal(await page.locator(".banner").count(), 0);

    cluster.server.kill("SIGSTOP");
    await waitForText(page.getByRole("status"), "Server unreachable");
    cluster.server.kill("SIGCONT");
    await waitForText(page.getByRole("status"), "Live");

    assert.equal(await cluster.stopProcess(cluster.web, "SIGTERM"), 0);
    await waitForText(page.locator(".banner"), /^The connection to allot web was lost.* stale/);
    cluster.runAllot("agent add n3 --resources cpus:1");
    await cluster.startWeb("--listen", new URL(cluster.url).host);
    await waitForText(getMachineNames(page), /^n2 n3$/);
  },
);

definePageTest("connects to a server that starts later", async (cluster, openPage) => {
  cluster.address = await findFreeAddress();
  await cluster.startWeb();
  const page = await openPage("/");
  await waitForText(
    page.locator(".banner"),
    new RegExp(`^The server is unreachable.*${cluster.address}`),
  );
  await cluster.startServer();
  await waitForText(page.locator("main"), "The cluster has no machines");
});

definePageTest("reconnects to the new leader after a failover", async (cluster, openPage) => {
  const [etcd, peer] = [await findFreeAddress(), await findFreeAddress()];
  const buildUrlFlags = (kinds, address) => kinds.map((kind) => `--${kind}-urls=http://${address}`);
  await cluster.startProcess(
    "etcd",
    [
      ...buildUrlFlags(["listen-client", "advertise-client"], etcd),
      ...buildUrlFlags(["listen-peer", "initial-advertise-peer"], peer),
      `--initial-cluster=default=http://${peer}`,
    ],
    /ready to serve client requests/,
  );
  const flags = ["--listen", "127.0.0.1:0", "--no-metrics", "--etcd", etcd];
  const startReplica = () =>
    cluster.startProcess(getProgramPath("allotd"), flags, /listening on ([\d.]+:\d+)/);
  const [leader, leaderAddress] = await startReplica();
  cluster.address = leaderAddress;
  cluster.runAllot("agent add n1 --resources cpus:1");
  cluster.address += `,${(await startReplica())[1]}`;
  await cluster.startWeb();
  const page = await openPage("/machines");
  await waitForText(getMachineNames(page), /^n1$/);

  await cluster.stopProcess(leader);
  cluster.runAllot("agent add n2 --resources cpus:1");
  await waitForText(getMachineNames(page), /^n1 n2$/);
  await waitForText(page.getByRole("status"), "Live");
});
