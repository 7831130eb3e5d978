import type { JSX } from "preact";

import { type Teams, type Teams_Team as Team, TeamsSchema } from "@allot/web/v1/views_pb";
import { useView } from "../api";
import { formatAmount, getAmount, formatAmounts, formatNumber } from "../format";
import { ParamSelect, Filters, isFiltered, Pager } from "../components/filters";
import { EmptyState, FetchBoundary } from "../components/messages";
import { type Column, Table } from "../components/table";
import { buildCurrentUrl, Link, type Params } from "../route";
import { TeamHistory } from "./team_history";

function Gauge({ team, scale }: { team: Team; scale: number }): JSX.Element {
  const { granted = 0, fairShare = 0, guarantee = 0 } = team.share ?? {};
  const toCssPercent = (value: number): string => `${Math.min(value / scale, 1) * 100}%`;
  return (
    <div class="gauge" aria-hidden="true">
      <span class="granted" style={{ width: toCssPercent(granted) }} />
      {fairShare > 0 && <i class="fair" style={{ left: toCssPercent(fairShare) }} />}
      {guarantee > 0 && <i class="guarantee" style={{ left: toCssPercent(guarantee) }} />}
      {team.limit !== undefined && <i class="limit" style={{ left: toCssPercent(team.limit) }} />}
    </div>
  );
}

function renderLending({ role, unusedGuarantee, unmetGuarantee, borrowed }: Team): JSX.Element[] {
  const entries = [
    ["⚠ unmet guarantee", unmetGuarantee],
    [role?.lend ? "lends" : "keeps idle", unusedGuarantee],
    ["borrows up to", borrowed],
  ] as const;
  return entries
    .filter(([, amounts]) => Object.keys(amounts).length > 0)
    .map(([verb, amounts]) => (
      <div>
        {verb} {formatAmounts(amounts)}
      </div>
    ));
}

function buildTeamColumns({ teams, resource, totals, selectedTeam }: Teams): Column<Team>[] {
  const total = resource ? getAmount(totals, resource) : 1;
  const maxValues = teams.map(({ share, limit = 0 }) =>
    Math.max(share?.granted ?? 0, share?.fairShare ?? 0, share?.guarantee ?? 0, limit),
  );
  const scale = Math.min(Math.max(...maxValues), total) || total;
  const formatValue = (value = 0): string => formatAmount(resource, value);
  const renderName = ({ role }: Team): JSX.Element => (
    <Link
      to={buildCurrentUrl({ team: role?.name })}
      aria-current={role?.name === selectedTeam?.role?.name}
      style={{ marginLeft: `${isFiltered() ? 0 : (role?.name.split("/").length ?? 1) - 1}em` }}
    >
      {role?.name}
    </Link>
  );
  return [
    { title: "Team", renderCell: renderName },
    { title: "Weight", class: "number", renderCell: ({ role }) => formatNumber(role?.weight ?? 1) },
    {
      title: `Standing, from 0 to ${formatValue(scale)}`,
      class: "wide",
      renderCell: (team) => <Gauge team={team} scale={scale} />,
    },
    { title: "Has", class: "number", renderCell: ({ share }) => formatValue(share?.granted) },
    {
      title: "Fair share",
      class: "number",
      renderCell: ({ share }) => formatValue(share?.fairShare),
    },
    { title: "Guarantee", renderCell: ({ role }) => formatAmounts(role?.guarantee?.amounts) },
    { title: "Limit", renderCell: ({ role }) => formatAmounts(role?.limit?.amounts) },
    { title: "Waits for", renderCell: ({ role }) => formatAmounts(role?.waiting?.amounts) },
    { title: "Lending", renderCell: renderLending },
  ];
}

export function TeamsView({ params }: { params: Params }): JSX.Element {
  const result = useView(TeamsSchema, "teams", params);
  const resources = Object.keys(result.data?.totals ?? {})
    .sort()
    .map((name) => [name, name] as const);
  return (
    <>
      <Filters placeholder="A team">
        <ParamSelect
          label="Measure"
          name="resource"
          options={[["", "Dominant share"], ...resources]}
        />
        <ParamSelect
          label="Show"
          name="show"
          options={[
            ["", "All teams"],
            ["waiting", "With waiting work"],
            ["quota", "With quota"],
          ]}
        />
      </Filters>
      <FetchBoundary result={result}>
        {(view) =>
          view.selectedTeam ? (
            <>
              <TeamHistory view={view} team={view.selectedTeam} period={params.period} />
              <section>
                <p class="legend">
                  <span class="key granted">has</span>
                  <span class="key fair">fair share</span>
                  <span class="key guarantee">guarantee</span>
                  {view.resource && <span class="key limit">limit</span>}
                </p>
                <Table
                  label="Teams"
                  rows={view.teams}
                  getKey={(team) => team.role?.name ?? ""}
                  columns={buildTeamColumns(view)}
                />
                <Pager paging={view.paging} />
                <p class="note">
                  A team's dominant share is the largest fraction of any resource that it uses. Its
                  fair share is what it would receive if all resources were pooled and reallocated
                  according to current demand. A team's values include its descendants.
                </p>
              </section>
            </>
          ) : (
            <EmptyState
              title="There are no teams"
              command="allot role set vision --guarantee gpus:8"
            >
              A team is a role. It is listed once it has work, a weight or a quota.
            </EmptyState>
          )
        }
      </FetchBoundary>
    </>
  );
}
