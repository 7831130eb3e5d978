// Tests the content of each view against a cluster with a known state.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import {
  definePageTest,
  getTableRows,
  waitForText,
  startBusyCluster,
  waitForMatch,
} from "./fixture.mjs";

definePageTest("each empty view suggests a next step", async (cluster, openPage) => {
  await cluster.startServer();
  await cluster.startWeb();
  const page = await openPage("/");
  for (const [view, advice] of [
    ["Teams", "allot role set"],
    ["Machines", "allot agent serve"],
    ["Queue", "allot submit"],
    ["Timeline", "--duration"],
    ["Usage", "allot submit"],
    ["What-if", "Try a change"],
    ["Overview", "allot agent serve"],
  ]) {
    await page.getByRole("navigation").getByText(view).click();
    await waitForText(page.locator("main"), new RegExp(`^${view} .*${advice}`));
  }
});

definePageTest("the overview shows utilization and alerts", async (cluster, openPage) => {
  await startBusyCluster(cluster);
  const page = await openPage("/");
  await waitForText(page.locator(".utilization"), "gpus C A B 62.5% 7.5 of 12");
  await waitForText(
    getTableRows(page, "Allocations by team"),
    /^C ?vision\/video 50% gpus:6.* A ?language 8.3%/,
  );
  await waitForText(
    page.locator(".alert-card"),
    /^⚠ 1 infeasible request .* words\/typo requests gpus:64$/,
  );

  const serve = "agent serve --id frail --resources gpus:0 --heartbeat-timeout 1s".split(" ");
  const [daemon] = await cluster.startAllot(
    [...serve, "--health-check", "echo no fan; false"],
    /./,
  );
  await waitForText(page.locator(".alert-card"), /1 unhealthy machine .* frail .*no fan/);
  await cluster.stopProcess(daemon);
  cluster.runAllot("agent drain n10 --grace 1ms");
  cluster.runAllot("demand set ears more --unit gpus:4 --auto-accept");
  await waitForText(
    page.locator(".alert-card"),
    /1 unreachable machine .* frail last heartbeat \d+s ago/,
  );
  await waitForText(
    page.locator(".alert-card"),
    /1 overdue notice .* n10 ears\/tune\S* in role speech: drain/,
  );
  await waitForText(
    page.locator(".alert-card"),
    /1 unmet guarantee .* speech is waiting for gpus:4/,
  );
  await page.getByRole("link", { name: "words/typo" }).click();
  await waitForText(getTableRows(page, "Queue"), /^words\/typo .*never[^/]*$/);
});

definePageTest(
  "the teams view compares allocations with fair shares and quota",
  async (cluster, openPage) => {
    await startBusyCluster(cluster);
    const page = await openPage("/teams");
    await page.getByLabel("Measure").selectOption("gpus");
    // `speech` requests 0.5 GPUs. The other two request more and have equal weights, so each has a
    // fair share of (12 - 0.5) / 2.
    const rows = getTableRows(page, "Teams");
    await waitForText(rows, "language 1 1 5.75 gpus:72 borrows up to gpus:1");
    await waitForText(rows, "speech 1 0.5 0.5 gpus:8 lends gpus:7.5");
    await waitForText(rows, "vision 1 6 5.75 gpus:4 gpus:10 borrows up to gpus:2");
    await waitForText(rows, "vision/video 1 6 5.75 borrows up to gpus:2");

    await page.getByRole("link", { name: "vision", exact: true }).click();
    await page
      .getByRole("img", { name: "Resources granted to vision, compared with its fair share" })
      .waitFor();
    const getLastSample = async () => {
      const { samples } = await (await fetch(page.url().replace("/teams", "/api/teams"))).json();
      const { granted, fairShare, guarantee } = samples.at(-1)?.share ?? {};
      return `${granted} ${fairShare?.toFixed(2)} ${guarantee}`;
    };
    await waitForMatch(getLastSample, /^6 5.75 4$/);
    await page.getByLabel("Period").selectOption("days");
    await page.getByRole("img", { name: "Daily usage of vision" }).waitFor();
    await page.getByLabel("Show").selectOption("waiting");
    await waitForText(rows, /^language [\d. ]*gpus:72 borrows up to gpus:1$/);
  },
);

definePageTest(
  "the map shows each device's team, and the machine view lists allocations",
  async (cluster, openPage) => {
    await startBusyCluster(cluster);
    cluster.runAllot("agent convert n10 --create-volume disk(speech)[corpus:data]:40");
    const page = await openPage("/machines");
    await waitForText(
      page.locator(".racks"),
      /^r1 2 machines; 7 of 8 gpus n1 .* n2 .* r2 1 machine/,
    );
    const getDeviceTitles = (id) =>
      page
        .locator(`.tile[href$="=${id}"] .bar`)
        .evaluateAll((bars) => bars.map((bar) => bar.title.split(": ")[1]));
    assert.deepEqual(await getDeviceTitles("n1"), [
      ...Array(3).fill("100% vision/video"),
      "100% language",
    ]);
    assert.deepEqual(await getDeviceTitles("n10"), ["50% speech", "free", "free", "free"]);

    await page.getByLabel("Search").fill("t4");
    await waitForText(page.locator(".tile .name"), /^n10$/);
    await page.reload();
    await waitForText(page.locator(".tile .name"), /^n10$/);
    await page.getByLabel("Search").fill("nowhere");
    await page.getByText("Clear the search").click();
    await page.locator(".legend").getByText("language").click();
    await waitForText(page.locator(".tile .name"), /^n1$/);

    await page.goto("/machine?id=n10");
    await waitForText(
      getTableRows(page, "Allocations"),
      /ears B ?speech gpus:0.5 0 .* no end time/,
    );
    await waitForText(
      getTableRows(page, "Reservations"),
      /disk 40M B ?speech statically corpus at data/,
    );
    await page.goto("/machine?id=n99");
    await waitForText(page.getByRole("alert"), "machine 'n99' does not exist");
  },
);

definePageTest("the map shows set items and offers", async (cluster, openPage) => {
  await cluster.startServer("--offer-timeout", "1h");
  cluster.runAllot("framework add open --role etl");
  cluster.runAllot("agent add n1 --resources cpus:4;gpus:{a,b} --adopt open,x=gpus:{b}");
  await cluster.startAllot(["framework", "watch", "open"], /offer/);
  await cluster.startWeb();
  const page = await openPage("/machines");
  await page.getByTitle("gpus a: 100% offered").waitFor();
  await page.getByTitle("gpus b: 100% etl").waitFor();
  await page.goto("/");
  await waitForText(page.locator("main"), /0 of 4; 4 offered Items of gpus are shown on the map/);
});

definePageTest("paginates a large cluster, and summarizes its racks", async (cluster, openPage) => {
  await cluster.startServer();
  const agents = Array.from({ length: 250 }, (_, i) => ({
    id: `n${i}`,
    resources: "cpus:4",
    attributes: { rack: `r${Math.floor(i / 15)}` },
  }));
  cluster.runAllot("apply -f", cluster.writeFile("cluster.json", JSON.stringify({ agents })));
  await cluster.startWeb();
  const page = await openPage("/machines");
  await waitForText(page.locator(".tile .name"), /^n0 n1 n2 .* n199$/);
  await page.getByRole("button", { name: "Next" }).click();
  await waitForText(page.locator(".tile .name"), /^n200 .* n249$/);
  await page.locator(".all-racks").getByTitle("r16").click();
  await waitForText(page.locator(".tile .name"), /^n240 .* n249$/);
  await page.goBack();
  await waitForText(page.locator(".pager"), "Page 2 of 2, 250 items in total");
});

definePageTest(
  "the queue and the timeline show expected start times",
  async (cluster, openPage) => {
    await startBusyCluster(cluster);
    cluster.runAllot("agent drain n10 --at +9h --reason disks");
    const page = await openPage("/queue");
    const rows = getTableRows(page, "Queue");
    await waitForText(
      rows.first(),
      /^1 words\/big A ?language words-owner 2 x gpus:4 \S+ in (3h5|4h)/,
    );
    await waitForText(rows.last(), /^words\/typo .* never does not fit on the machines in service/);
    await rows.last().getByRole("button", { name: "more" }).click();
    await waitForText(page.locator(".explanation"), /Demand typo of words .*gpus/);

    await page.goto("/timeline");
    const getTimelineRows = (name) => page.getByRole("region", { name }).getByRole("listitem");
    await waitForText(
      getTimelineRows("Running").nth(0),
      /words\/quick .* on n1 backfill, ahead of words\/big/,
    );
    await waitForText(
      getTimelineRows("Running").nth(1),
      /eyes\/train .* gpus:6 on n1, n2 ends in (3h5|4h)/,
    );
    await waitForText(getTimelineRows("Running").nth(2), /ears\/tune .* no end time/);
    await waitForText(
      getTimelineRows("To start").first(),
      /words\/big .* resources are held; starts in (3h5|4h)/,
    );
    await waitForText(getTimelineRows("Drains"), /^n10 1 allocation drains in (8h5\dm|9h): disks$/);
    const getBarBounds = (line) => line.locator(".timeline-bar").boundingBox();
    const [train, big] = [
      await getBarBounds(getTimelineRows("Running").nth(1)),
      await getBarBounds(getTimelineRows("To start").first()),
    ];
    assert.ok(
      Math.abs(train.x + train.width - big.x) < 2,
      "the bar of `big` must start where that of `train` ends",
    );
    assert.ok(
      Math.abs(train.width - 2 * big.width) < 4,
      "the 4 h bar must be twice as wide as the 2 h bar",
    );
    await page.getByLabel("Search").fill("n2");
    await waitForText(getTimelineRows("Running"), /^eyes\/train .* gpus:6 on n1, n2 ends[^/]*$/);
  },
);

definePageTest(
  "groups usage by team, user and model, and exports CSV",
  async (cluster, openPage) => {
    await startBusyCluster(cluster);
    cluster.runAllot("framework add sheet --role speech --on-demand --label user==1+1");
    cluster.runAllot("demand set sheet work --unit cpus:1 --agent n10 --auto-accept");
    const page = await openPage("/usage");
    await waitForText(getTableRows(page, "Usage"), /^vision\/video .* language .* speech .* Total/);
    await page.getByLabel("By").selectOption("model");
    await waitForText(getTableRows(page, "Usage"), /^A100 \S+ T4 \S+ Total/);
    await page.getByLabel("Search").fill("t4");
    await waitForText(getTableRows(page, "Usage"), /^T4 \S+ Total/);
    await page.getByLabel("Search").fill("");
    await page.getByLabel("By").selectOption("user");
    await waitForText(getTableRows(page, "Usage"), /^eyes-owner .* =1\+1/);

    const download = page.waitForEvent("download");
    await page.getByText("Download CSV").click();
    const lines = readFileSync(await (await download).path(), "utf8").split("\r\n");
    assert.equal(lines[0], "user,cpus_hours,gpus_hours,gpus/A100_hours,gpus/T4_hours");
    assert.match(lines[1], /^"?'=1\+1"?,0\.\d+,0\.0+,/);
  },
);

definePageTest(
  "what-if shows the effect and the command, and changes nothing",
  async (cluster, openPage) => {
    await startBusyCluster(cluster);
    const initialState = cluster.runAllot("export");
    const page = await openPage("/what-if");
    await page.getByLabel("Machine").fill("n1");
    await page.keyboard.press("Enter");
    await waitForText(page.locator("pre"), /^allot agent drain n1$/);
    await waitForText(
      getTableRows(page, "Allocations reclaimed"),
      /eyes\/train .* n1 gpus:3.* drain, due in 1m/,
    );
    await waitForText(
      getTableRows(page, "Start times that change"),
      /words\/big .* in (3h5\dm|4h) unknown/,
    );

    await page.getByLabel("Team").fill("vision");
    await page.getByLabel("Limit").fill("gpus:lots");
    await page.keyboard.press("Enter");
    await waitForText(page.getByRole("alert"), /--limit: .*lots/);
    await page.getByLabel("Limit").fill("''");
    await page.getByLabel("Guarantee").fill("gpus:6;cpus:1");
    await page.keyboard.press("Enter");
    await waitForText(
      page.locator("pre"),
      "allot role set vision --guarantee 'gpus:6;cpus:1' --limit ''",
    );
    await waitForText(
      page.locator("main"),
      "Total guarantees would exceed cluster capacity by gpus:2.",
    );
    await page.goto("/what-if?role=vison&weight=2");
    await waitForText(page.locator(".problem"), "Team vison does not exist");
    assert.equal(cluster.runAllot("export"), initialState);
  },
);

definePageTest(
  "supports keyboard navigation, narrow screens and dark mode",
  async (cluster, openPage) => {
    await startBusyCluster(cluster);
    const page = await openPage("/", {
      viewport: { width: 360, height: 700 },
      colorScheme: "dark",
    });
    await page.locator(".utilization").first().waitFor();
    for (const key of ["Tab", "Tab", "Tab", "Tab", "Enter"]) await page.keyboard.press(key);
    await page.locator(".tile").first().waitFor();
    await page.keyboard.press("Tab");
    await page.keyboard.type("n2");
    await waitForText(page.locator(".tile .name"), /^n2$/);
    for (let i = 0; i < 4; ++i) await page.keyboard.press("Tab");
    await page.keyboard.press("Enter");
    await waitForText(page.locator("h2").first(), /^n2$/);

    const getBackgroundColor = () =>
      page.evaluate("getComputedStyle(document.body).backgroundColor");
    assert.equal(await getBackgroundColor(), "rgb(18, 21, 26)");
    await page.emulateMedia({ colorScheme: "light" });
    assert.equal(await getBackgroundColor(), "rgb(244, 245, 247)");
    for (const path of "/ /teams /machines /machine?id=n1 /queue /timeline /usage /what-if?agent=n1".split(
      " ",
    )) {
      await page.goto(path);
      await page.locator("section").first().waitFor();
      assert.equal(await page.evaluate("document.documentElement.scrollWidth"), 360, path);
    }
  },
);
