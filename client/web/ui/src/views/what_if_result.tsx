// Renders the predicted effects of a what-if change.
import type { JSX } from "preact";

import { Notice_Reason } from "@allot/v1/allocations_pb";
import type { AskedBack, ExpectedStart, MovedStart } from "@allot/v1/forecast_pb";
import type { RoleShare, WhatIfResponse } from "@allot/v1/forecast_pb";
import {
  formatAmounts,
  formatRelativeTime,
  formatEnumName,
  toMilliseconds,
  formatNumber,
  formatPercent,
  omitModels,
} from "../format";
import { type Column, Table } from "../components/table";
import { Team } from "../components/team";

/** Returns "framework/id", or only the id for a job, as in the Queue view. */
function formatWorkName(framework: string, id: string): string {
  if (!framework) return "(no permission to view)";
  return framework.startsWith("allot-jobs/") ? id : `${framework}/${id}`;
}

function buildReclaimColumns(now: number): Column<AskedBack>[] {
  const formatNotice = ({ notice }: AskedBack): string =>
    notice
      ? `${formatEnumName(Notice_Reason[notice.reason])}, due ${formatRelativeTime(toMilliseconds(notice.deadline) ?? now, now)}`
      : "none: lost immediately";
  return [
    {
      title: "Work",
      renderCell: ({ allocation }) =>
        allocation &&
        formatWorkName(allocation.frameworkId, allocation.demandId || allocation.allocationId),
    },
    {
      title: "Team",
      renderCell: ({ allocation }) => allocation && <Team role={allocation.role} />,
    },
    { title: "Machine", renderCell: ({ allocation }) => allocation?.agentId },
    {
      title: "Has",
      renderCell: ({ allocation }) => formatAmounts(allocation?.quantities?.amounts),
    },
    { title: "Notice", renderCell: formatNotice },
  ];
}

function buildMovedStartColumns(now: number): Column<MovedStart>[] {
  const formatStart = (start?: ExpectedStart): string => {
    if (!start) return "not waiting";
    const time = toMilliseconds(start.expectedStartTime);
    return time === undefined ? `unknown: ${start.reason}` : formatRelativeTime(time, now);
  };
  return [
    {
      title: "Work",
      renderCell: ({ before, after = before }) =>
        after && formatWorkName(after.frameworkId, after.demandId),
    },
    {
      title: "Team",
      renderCell: ({ before, after = before }) => after && <Team role={after.role} />,
    },
    { title: "As it is", renderCell: ({ before }) => formatStart(before) },
    { title: "Would start", renderCell: ({ after }) => formatStart(after) },
  ];
}

const SHARE_COLUMNS: Column<RoleShare>[] = [
  { title: "Team", renderCell: ({ role }) => <Team role={role} /> },
  { title: "Share", class: "number", renderCell: (role) => formatPercent(role.shareBefore) },
  {
    title: "Would be",
    class: "number",
    renderCell: ({ shareBefore, shareAfter }) =>
      (shareAfter > shareBefore ? "▲ up to " : shareAfter < shareBefore ? "▼ down to " : "") +
      formatPercent(shareAfter),
  },
  { title: "Has", renderCell: (role) => formatAmounts(omitModels(role.allocatedBefore?.regular)) },
  {
    title: "Would have",
    renderCell: (role) => formatAmounts(omitModels(role.allocatedAfter?.regular)),
  },
];

interface ResultSectionProps<Row> {
  title: string;
  count: number;
  rows: Row[];
  columns: Column<Row>[];
}

function ResultSection<Row>({ title, count, rows, columns }: ResultSectionProps<Row>): JSX.Element {
  const displayedRows = rows.slice(0, 100);
  return (
    <section>
      <h2>
        {title}: {count > 0 ? formatNumber(count) : "none"}
      </h2>
      {displayedRows.length > 0 && <Table label={title} rows={displayedRows} columns={columns} />}
      {count > displayedRows.length && (
        <p class="note">and {formatNumber(count - displayedRows.length)} more</p>
      )}
    </section>
  );
}

export function WhatIfResult({ response }: { response: WhatIfResponse }): JSX.Element {
  const now = toMilliseconds(response.forecastTime) ?? 0;
  const shortfall = formatAmounts(response.shortfall?.amounts);
  const changedRoles = response.roles.filter(
    (role) =>
      formatAmounts(omitModels(role.allocatedBefore?.regular)) !==
      formatAmounts(omitModels(role.allocatedAfter?.regular)),
  );
  return (
    <>
      {shortfall && (
        <p class="problem">Total guarantees would exceed cluster capacity by {shortfall}.</p>
      )}
      {response.truncated && (
        <p class="problem">
          The forecast reached its work limit, so the results may be incomplete.
        </p>
      )}
      <ResultSection
        title="Allocations reclaimed"
        count={response.askedBackCount}
        rows={response.askedBack}
        columns={buildReclaimColumns(now)}
      />
      <ResultSection
        title="Start times that change"
        count={response.movedStartCount}
        rows={response.movedStarts}
        columns={buildMovedStartColumns(now)}
      />
      <ResultSection
        title="Shares that change after all notice deadlines"
        count={changedRoles.length}
        rows={changedRoles}
        columns={SHARE_COLUMNS}
      />
    </>
  );
}
