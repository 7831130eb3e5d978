// Renders the HTML report written by `allot simulate --report`.
import type { JSX } from "preact";

import type {
  Report,
  Report_Run as Run,
  Report_Series as Series,
  Report_WaitStats as WaitStats,
} from "@allot/web/v1/views_pb";
import { formatNumber, formatPercent, chooseTickStep, formatDuration } from "./format";
import { BarChart, LineChart } from "./components/chart";
import { Table } from "./components/table";

const MAX_BAR_COUNT = 20;

const formatSeconds = (value: number): string => formatDuration(value * 1000);

function getRunLabel(run: Run, { runs }: Report): string {
  if (runs.length === 1) return "Result";
  return run === runs[0] ? "As given" : run.label;
}

interface TimeSeriesSectionProps {
  title: string;
  report: Report;
  getData: (run: Run) => Series | undefined;
  format: (value: number) => string;
}

function TimeSeriesSection({
  title,
  report,
  getData,
  format,
}: TimeSeriesSectionProps): JSX.Element {
  const steps = report.runs[0]?.queueLength?.values ?? [];
  const stepMs = report.stepSeconds * 1000;
  return (
    <section>
      <h2>{title}</h2>
      <LineChart
        label={`${title}, over time`}
        xValues={steps.map((_, index) => index * stepMs)}
        x={{ format: formatDuration, step: chooseTickStep(steps.length * stepMs, 8) }}
        y={{ format }}
        series={report.runs.map((run) => ({
          name: getRunLabel(run, report),
          values: getData(run)?.values ?? [],
        }))}
      />
    </section>
  );
}

interface MeanWaitSectionProps {
  title: string;
  column: string;
  report: Report;
  getData: (run: Run) => WaitStats[];
}

function MeanWaitSection({ title, column, report, getData }: MeanWaitSectionProps): JSX.Element {
  const waitsByRun = report.runs
    .filter((run) => getData(run).length > 0)
    .map((run) => ({
      name: getRunLabel(run, report),
      waits: new Map(getData(run).map((waits) => [waits.group, waits])),
    }));
  const groups = [...new Set(waitsByRun.flatMap(({ waits }) => [...waits.keys()]))];
  const chartedGroups = groups.slice(0, MAX_BAR_COUNT);
  const series = waitsByRun.map(({ name, waits }) => ({
    name,
    values: chartedGroups.map((group) => waits.get(group)?.mean ?? null),
  }));
  const maxMeanWait = Math.max(...series.flatMap(({ values }) => values.map(Number)));
  const rows = groups.flatMap((group) =>
    waitsByRun.flatMap(({ name, waits }) => {
      const groupWaits = waits.get(group);
      return groupWaits ? [{ name, ...groupWaits }] : [];
    }),
  );
  const statistics = [
    ["Mean", "mean"],
    ["Median", "median"],
    ["95th percentile", "p95"],
    ["Longest", "max"],
  ] as const;
  return (
    <section>
      <h2>
        {title}
        {waitsByRun.length < report.runs.length && `, with ${waitsByRun[0]?.name ?? ""}`}
        {groups.length > chartedGroups.length &&
          `: ${chartedGroups.length} of ${formatNumber(groups.length)}`}
      </h2>
      <BarChart
        label={`${title}, as in the table below`}
        groups={chartedGroups}
        valueAxis={{ format: formatSeconds, step: chooseTickStep(maxMeanWait * 1000, 6) / 1000 }}
        series={series}
      />
      <details>
        <summary>Show the data</summary>
        <Table
          label={title}
          rows={rows}
          columns={[
            { title: column, renderCell: (row) => row.group },
            { title: "Run", renderCell: (row) => row.name },
            { title: "Jobs", class: "number", renderCell: (row) => formatNumber(row.jobCount) },
            ...statistics.map(([heading, field]) => ({
              title: heading,
              class: "number",
              renderCell: (row: WaitStats) => formatSeconds(row[field]),
            })),
          ]}
        />
      </details>
    </section>
  );
}

export function SimulationReport({ report }: { report: Report }): JSX.Element {
  const names = new Set(report.runs.flatMap((run) => Object.keys(run.utilization)));
  return (
    <main>
      <h1>
        allot simulate: <bdi>{report.traces.join(", ")}</bdi>
      </h1>
      <p>
        As given: {report.optionSummary ? <code>{report.optionSummary}</code> : "no options"}.
        {report.assumptions.map((assumption) => ` ${assumption}.`)}
      </p>
      <section>
        <Table
          narrow
          label="Totals"
          rows={report.metrics}
          columns={[
            { title: "Measure", renderCell: (metric) => metric.title },
            ...report.runs.map((run, index) => ({
              title: getRunLabel(run, report),
              class: "number",
              renderCell: (metric: { values: string[] }) => metric.values[index],
            })),
          ]}
        />
      </section>
      {[...names].sort().map((name) => (
        <TimeSeriesSection
          title={`Utilisation of ${name}`}
          report={report}
          getData={(run) => run.utilization[name]}
          format={formatPercent}
        />
      ))}
      <TimeSeriesSection
        title="Jobs waiting"
        report={report}
        getData={(run) => run.queueLength}
        format={formatNumber}
      />
      <p class="note">
        Time is measured from the first submission, and each point is the mean over{" "}
        {formatSeconds(report.stepSeconds)}. A job that was reclaimed counts as waiting until the
        start of its final run.
      </p>
      <div class="columns">
        <MeanWaitSection
          title={`Mean wait by a job's ${report.sizeResource}`}
          column="Size"
          report={report}
          getData={(run) => run.bySize}
        />
        {report.runs.some((run) => run.byRole.length > 0) ? (
          <MeanWaitSection
            title="Mean wait by team, most jobs first"
            column="Team"
            report={report}
            getData={(run) => [...run.byRole].sort((a, b) => b.jobCount - a.jobCount)}
          />
        ) : (
          <section>
            <h2>Mean wait by team</h2>
            <p>
              All jobs were in one team. Run again with <code>--tenants user</code> or{" "}
              <code>--tenants group</code>.
            </p>
          </section>
        )}
      </div>
    </main>
  );
}
