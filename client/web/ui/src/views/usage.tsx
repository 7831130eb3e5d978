import type { JSX } from "preact";

import { ListUsageResponseSchema, type UsageRow } from "@allot/v1/usage_pb";
import { useView } from "../api";
import { type Amounts, formatAmount, getAmount } from "../format";
import { BarChart } from "../components/chart";
import { ParamSelect, Filters, paginateRows, Pager } from "../components/filters";
import { EmptyState, FetchBoundary } from "../components/messages";
import { Table } from "../components/table";
import { type Params, buildUrl } from "../route";

const GROUPS = new Map([
  ["role", "Team"],
  ["user", "Person"],
  ["model", "Model"],
  ["day", "Day"],
]);

const MAX_BAR_COUNT = 15;

interface Row {
  name: string;
  seconds: Amounts;
}

function sumAmounts(amountsList: Amounts[]): Amounts {
  const sums = new Map<string, number>();
  for (const [name, value] of amountsList.flatMap((amounts) => Object.entries(amounts))) {
    sums.set(name, (sums.get(name) ?? 0) + value);
  }
  return Object.fromEntries(sums);
}

function buildRows(usage: UsageRow[], by: string, search = ""): Row[] {
  if (by !== "model") {
    return usage.map(({ role, user, day, resourceSeconds }) => ({
      name: role || user || day || "(no person)",
      seconds: resourceSeconds,
    }));
  }
  return Object.entries(sumAmounts(usage.map((row) => row.resourceSeconds)))
    .map(([name, seconds]) => ({ name, slash: name.indexOf("/"), seconds }))
    .filter(
      ({ name, slash: slashIndex }) =>
        slashIndex >= 0 && name.toLowerCase().includes(search.toLowerCase()),
    )
    .map(({ name, slash: slashIndex, seconds }) => ({
      name: name.slice(slashIndex + 1),
      seconds: { [name.slice(0, slashIndex)]: seconds },
    }));
}

function UsageReport({
  rows,
  by,
  selectedResource,
}: {
  rows: Row[];
  by: string;
  selectedResource?: string;
}): JSX.Element {
  const total = sumAmounts(rows.map((row) => row.seconds));
  const names = Object.keys(total).sort();
  const resource = [selectedResource, "gpus", "cpus"].find((name) => name && names.includes(name));
  const chartedResource = resource ?? names[0] ?? "";
  const getHours = (row: Row, name: string): number => getAmount(row.seconds, name) / 3600;
  const formatHours = (row: Row, name: string): string => {
    const value = getHours(row, name);
    if (value === 0) return "";
    return value < 0.01 ? "<0.01" : formatAmount(name, value);
  };
  const sorted = [...rows].sort((a, b) =>
    by === "day"
      ? b.name.localeCompare(a.name)
      : getHours(b, chartedResource) - getHours(a, chartedResource),
  );
  const topRows = sorted.slice(0, MAX_BAR_COUNT);
  const [page, paging] = paginateRows(sorted, 50);
  return (
    <>
      <section>
        <div class="heading">
          <h2>
            Hours of {chartedResource}
            {rows.length > topRows.length &&
              `: the ${by === "day" ? "last" : "top"} ${topRows.length}`}
          </h2>
          <ParamSelect
            label="Resource"
            name="resource"
            defaultValue={chartedResource}
            options={names.map((name) => [name, name])}
          />
        </div>
        <BarChart
          label={`Hours of ${chartedResource}, as in the table below`}
          groups={topRows.map((row) => row.name)}
          valueAxis={{ format: (value) => formatAmount(chartedResource, value) }}
          series={[{ name: "Hours", values: topRows.map((row) => getHours(row, chartedResource)) }]}
        />
      </section>
      <section>
        <Table
          label="Usage"
          rows={[...page, { name: "Total", seconds: total }]}
          columns={[
            { title: GROUPS.get(by) ?? "", renderCell: (row) => row.name },
            ...names.map((name) => ({
              title: `${name} hours`,
              class: "number",
              renderCell: (row: Row) => formatHours(row, name),
            })),
          ]}
        />
        <Pager paging={paging} />
        <p class="note">
          Allocated resources, including running work, counted in whole UTC days.
          {by === "role" && " A team's row excludes its descendants."}
        </p>
      </section>
    </>
  );
}

export function UsageView({ params }: { params: Params }): JSX.Element {
  const { q, role, since = "30d", by = "role", resource } = params;
  // Every response has per-model columns, so `buildRows` groups by model in the browser.
  const query = by === "model" ? { role, since } : { q, role, since, by };
  const result = useView(ListUsageResponseSchema, "usage", query, { intervalMs: 5000 });
  const periods = [1, 7, 30, 90, 400].map(
    (days) => [`${days}d`, days === 1 ? "Since yesterday" : `The last ${days} days`] as const,
  );
  return (
    <>
      <Filters placeholder="A name in the table">
        <ParamSelect label="By" name="by" defaultValue="role" options={[...GROUPS]} />
        <ParamSelect label="Period" name="since" defaultValue="30d" options={periods} />
        <a class="button" href={buildUrl("/api/usage.csv", query)} download>
          Download CSV
        </a>
      </Filters>
      <FetchBoundary result={result}>
        {(usage) => {
          const rows = buildRows(usage.rows, by, q);
          if (rows.length > 0)
            return <UsageReport rows={rows} by={by} selectedResource={resource} />;
          return usage.rows.length > 0 ? (
            <EmptyState
              title="Usage is not recorded by model"
              command="allotd --count-by gpus=model"
            >
              To record it, tell the server which agent attribute holds the model name:
            </EmptyState>
          ) : (
            <EmptyState
              isCallerScoped
              title="No usage in this period"
              command="allot submit --resources cpus:1 -- sleep 60"
            >
              Usage is counted from the time of allocation. Choose a longer period, or submit a job:
            </EmptyState>
          );
        }}
      </FetchBoundary>
    </>
  );
}
