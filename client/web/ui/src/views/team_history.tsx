import type { JSX } from "preact";

import { ListUsageResponseSchema } from "@allot/v1/usage_pb";
import type { RoleShare, Teams, Teams_Team as Team } from "@allot/web/v1/views_pb";
import { useView } from "../api";
import {
  formatAmount,
  getAmount,
  formatTime,
  DAY,
  toMilliseconds,
  chooseTickStep,
  omitModels,
} from "../format";
import { useNow } from "../connection_status";
import { LineChart, type Series } from "../components/chart";
import { ParamSelect } from "../components/filters";
import { FetchBoundary } from "../components/messages";
import { Link, buildUrl } from "../route";

interface Props {
  view: Teams;
  team: Team;
}

const DAY_COUNT = 30;

function omitEmptySeries(series: Series[]): Series[] {
  return series.filter(({ values }, index) => index < 2 || values.some(Boolean));
}

function RecentShareChart({ view, team }: Props): JSX.Element {
  const xValues = view.samples.map((sample) => toMilliseconds(sample.time) ?? 0);
  const range = (xValues.at(-1) ?? 0) - (xValues[0] ?? 0);
  const buildSeries = (name: string, getValue: (share: RoleShare) => number): Series => ({
    name,
    values: view.samples.map(({ share }) => (share ? getValue(share) : null)),
  });
  return (
    <LineChart
      label={`Resources granted to ${team.role?.name ?? ""}, compared with its fair share`}
      xValues={xValues}
      x={{ format: (ms) => formatTime(ms, range), step: chooseTickStep(range, 8) }}
      y={{ format: (value) => formatAmount(view.resource, value) }}
      series={omitEmptySeries([
        buildSeries("Has", (share) => share.granted),
        buildSeries("Fair share", (share) => share.fairShare),
        buildSeries("Guarantee", (share) => share.guarantee),
        buildSeries("Limit today", () => team.limit ?? 0),
      ])}
    />
  );
}

/** The server stores daily usage but not past demand or quota, so the other series are constant. */
function DailyUsageChart({ view, team }: Props): JSX.Element {
  const now = useNow();
  const role = team.role?.name;
  const params = { role, by: "day", since: `${DAY_COUNT}d` };
  const result = useView(ListUsageResponseSchema, "usage", params, { intervalMs: 30_000 });
  const xValues = Array.from(
    { length: DAY_COUNT },
    (_, i) => (Math.floor(now / DAY) - DAY_COUNT + 1 + i) * DAY,
  );
  const formatDate = (ms: number): string => new Date(ms).toISOString().slice(0, 10);
  return (
    <FetchBoundary result={result}>
      {({ rows }) => {
        const computeDailyMean = (day: number): number | null => {
          if (formatDate(day) < (rows[0]?.day ?? formatDate(now))) return null;
          const used = rows.find((row) => row.day === formatDate(day))?.resourceSeconds;
          const seconds = Math.max(Math.min(now - day, DAY) / 1000, 1);
          if (view.resource) return getAmount(used, view.resource) / seconds;
          const names = Object.keys(omitModels(view.totals));
          const shares = names.map((name) => getAmount(used, name) / getAmount(view.totals, name));
          return Math.max(0, ...shares) / seconds;
        };
        const buildConstantValues = (value = 0): number[] => xValues.map(() => value);
        return (
          <LineChart
            label={`Daily usage of ${role ?? ""}`}
            xValues={xValues}
            x={{ format: (ms) => formatDate(ms).slice(5), step: 5 * DAY }}
            y={{ format: (value) => formatAmount(view.resource, value) }}
            series={omitEmptySeries([
              { name: "Daily mean", values: xValues.map(computeDailyMean) },
              { name: "Fair share today", values: buildConstantValues(team.share?.fairShare) },
              { name: "Guarantee today", values: buildConstantValues(team.share?.guarantee) },
              { name: "Limit today", values: buildConstantValues(team.limit) },
            ])}
          />
        );
      }}
    </FetchBoundary>
  );
}

export function TeamHistory({ view, team, period }: Props & { period?: string }): JSX.Element {
  const role = team.role?.name;
  const Chart = period === "days" ? DailyUsageChart : RecentShareChart;
  return (
    <section>
      <div class="heading">
        <h2>
          <bdi>{role}</bdi> over time
        </h2>
        <Link to={buildUrl("/machines", { role })}>Its machines</Link>
        <Link to={buildUrl("/queue", { role })}>Its queue</Link>
        <Link to={buildUrl("/timeline", { role })}>Its timeline</Link>
        <Link to={buildUrl("/usage", { role, by: "user" })}>Its usage</Link>
        <Link to={buildUrl("/what-if", { role })}>Try another quota</Link>
        <ParamSelect
          label="Period"
          name="period"
          options={[
            ["", "Since allot web started"],
            ["days", `The last ${DAY_COUNT} days`],
          ]}
        />
      </div>
      <Chart key={role} view={view} team={team} />
    </section>
  );
}
