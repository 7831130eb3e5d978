import type { JSX } from "preact";

import { ExplainResponseSchema } from "@allot/v1/cluster_pb";
import { DemandState } from "@allot/v1/demands_pb";
import type { JobEntry } from "@allot/v1/jobs_pb";
import { type Queue_Row as Row, QueueSchema } from "@allot/web/v1/views_pb";
import { useView } from "../api";
import {
  formatTime,
  formatRelativeTime,
  HOUR,
  toMilliseconds,
  formatNumber,
  formatDuration,
} from "../format";
import { useNow } from "../connection_status";
import { ParamSelect, buildFilterUrl, Filters, Pager } from "../components/filters";
import {
  ForecastFootnote,
  EmptyState,
  FetchBoundary,
  InlineCodeText,
} from "../components/messages";
import { type Column, Table } from "../components/table";
import { Team } from "../components/team";
import { navigateTo, buildCurrentUrl, type Params } from "../route";

function Explanation({ entry }: { entry: JobEntry }): JSX.Element {
  const params = { framework: entry.frameworkId, demand: entry.demandId };
  return (
    <div class="explanation">
      <FetchBoundary
        result={useView(ExplainResponseSchema, "explain", params, { intervalMs: 10_000 })}
      >
        {({ summary }) => <InlineCodeText text={summary} />}
      </FetchBoundary>
    </div>
  );
}

function PendingReason({
  row: { entry, qualifiedId },
  expandedId,
}: {
  row: Row;
  expandedId?: string;
}): JSX.Element | null {
  if (!entry) return null;
  if (entry.progress?.finishTime) return <>{entry.reason}</>;
  const isExpanded = expandedId === qualifiedId;
  return (
    <>
      {entry.reason}{" "}
      <button
        class="plain"
        aria-expanded={isExpanded}
        onClick={() =>
          navigateTo(buildCurrentUrl({ why: isExpanded ? undefined : qualifiedId }), "replaceState")
        }
      >
        {isExpanded ? "less" : "more"}
      </button>
      {isExpanded && <Explanation entry={entry} />}
    </>
  );
}

function ExpectedStart({ entry, allocatedUnits }: Row): JSX.Element | null {
  const now = useNow();
  if (!entry) return null;
  const start = toMilliseconds(entry.expectedStartTime);
  if (entry.demandState === DemandState.INFEASIBLE) return <>⚠ never</>;
  if (start !== undefined) {
    return (
      <>
        {formatRelativeTime(Math.max(start, now), now)}
        <div class="note">{formatTime(start, Math.max(start - now, HOUR))}</div>
      </>
    );
  }
  const isWaiting = allocatedUnits === 0 && !entry.progress?.finishTime;
  if (!entry.unknownStartReason) return <>{entry.waitingSince || isWaiting ? "…" : entry.state}</>;
  return (
    <>
      unknown
      <div class="note">
        <InlineCodeText text={entry.unknownStartReason} />
      </div>
    </>
  );
}

function buildQueueColumns(now: number, expandedId?: string): Column<Row>[] {
  const renderWork = ({ qualifiedId, allocatedUnits, entry }: Row): JSX.Element => (
    <>
      <b>{qualifiedId}</b> <bdi>{entry?.name}</bdi>
      {entry?.waitingSince && allocatedUnits > 0 && <div class="note">partly running</div>}
    </>
  );
  const renderNeeds = ({ resourceSummary, waitingUnits, entry }: Row): JSX.Element => (
    <>
      {resourceSummary.replaceAll(";", "; ")}
      {waitingUnits > (entry?.machines ?? 1) && (
        <div class="note">{formatNumber(waitingUnits)} units waiting</div>
      )}
    </>
  );
  const formatWaitTime = ({ entry }: Row): string =>
    entry?.waitingSince ? formatDuration(now - (toMilliseconds(entry.waitingSince) ?? now)) : "";
  return [
    { title: "Place", class: "number", renderCell: ({ entry }) => entry?.position || "" },
    { title: "Work", renderCell: renderWork },
    {
      title: "Team",
      renderCell: ({ entry }) =>
        entry && <Team role={entry.role} to={buildFilterUrl({ role: entry.role })} />,
    },
    { title: "Person", renderCell: ({ entry }) => entry?.user },
    { title: "Needs", renderCell: renderNeeds },
    { title: "Waited", class: "number", renderCell: formatWaitTime },
    { title: "Starts", renderCell: (row) => <ExpectedStart {...row} /> },
    {
      title: "Why",
      class: "wide",
      renderCell: (row) => <PendingReason row={row} expandedId={expandedId} />,
    },
  ];
}

export function QueueView({ params: { why, ...params } }: { params: Params }): JSX.Element {
  const now = useNow();
  return (
    <>
      <Filters placeholder="A job, person or team">
        <ParamSelect
          label="Show"
          name="show"
          options={[
            ["", "Waiting"],
            ["infeasible", "Infeasible"],
            ["all", "All, including running and finished"],
          ]}
        />
      </Filters>
      <FetchBoundary result={useView(QueueSchema, "queue", params)}>
        {({ rows, paging, forecast }) =>
          rows.length > 0 ? (
            <section>
              <Table
                label="Queue"
                rows={rows}
                getKey={(row) => row.qualifiedId}
                columns={buildQueueColumns(now, why)}
              />
              <Pager paging={paging} />
              <p class="note">
                Queue positions are based on current shares. Work that fits without delaying a
                planned start may start earlier (backfill).
              </p>
              <ForecastFootnote status={forecast} />
            </section>
          ) : (
            <EmptyState
              isCallerScoped
              title="The queue is empty"
              command="allot submit --resources gpus:1 -- ./train.sh"
            >
              This view lists work that is waiting for resources. To submit a job:
            </EmptyState>
          )
        }
      </FetchBoundary>
    </>
  );
}
