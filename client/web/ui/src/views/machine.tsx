import type { JSX } from "preact";

import type { Agent } from "@allot/v1/agents_pb";
import { type Allocation, Notice_Reason } from "@allot/v1/allocations_pb";
import type { Resource } from "@allot/v1/resources_pb";
import { MachineSchema } from "@allot/web/v1/views_pb";
import { useView } from "../api";
import { formatAmount, formatRelativeTime, formatEnumName, toMilliseconds } from "../format";
import { useNow } from "../connection_status";
import { Pager } from "../components/filters";
import { FetchBoundary } from "../components/messages";
import { type Column, Table } from "../components/table";
import { Team } from "../components/team";
import { Link, type Params, buildUrl } from "../route";

function formatKeyValuePairs(entries: Record<string, string> = {}): string {
  return Object.entries(entries)
    .map(([key, value]) => `${key}=${value}`)
    .sort()
    .join(", ");
}

function formatResourceValue({ name, value, device }: Resource): string {
  if (value.case === "set") return value.value.items.join(", ");
  if (value.case === "ranges") {
    return value.value.ranges.map(({ begin, end }) => `${begin}–${end}`).join(", ");
  }
  return formatAmount(name, value.value ?? 0) + (device && ` of device ${device}`);
}

/** Sums scalar entries by name. The Machines view shows the individual devices. */
function summarizeResources(entries: Resource[] = []): string {
  const sums = new Map<string, number>();
  const nonScalars: string[] = [];
  for (const entry of entries) {
    const name = entry.revocable ? `${entry.name} (revocable)` : entry.name;
    if (entry.value.case === "scalar") sums.set(name, (sums.get(name) ?? 0) + entry.value.value);
    else nonScalars.push(`${name}:${formatResourceValue(entry)}`);
  }
  return [
    ...[...sums].map(([name, sum]) => `${name}:${formatAmount(name, sum)}`),
    ...nonScalars,
  ].join("; ");
}

function AgentDetails({ agent, conditions }: { agent: Agent; conditions: string[] }): JSX.Element {
  const details = [
    ["State", conditions.length > 0 ? `⚠ ${conditions.join(", ")}` : "in service"],
    ["Health", agent.healthProblem],
    ["Drain reason", agent.drainReason],
    ["Host name", agent.hostname],
    ["Attributes", formatKeyValuePairs(agent.attributes)],
    ["Total", summarizeResources(agent.total?.entries)],
    ["Free", summarizeResources(agent.free?.entries) || "nothing"],
    ["Offered", summarizeResources(agent.offered?.entries)],
  ];
  return (
    <dl>
      {details.map(
        ([title, text]) =>
          text && (
            <div key={title}>
              <dt>{title}</dt>
              <dd>{text}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

function buildAllocationColumns(now: number): Column<Allocation>[] {
  const formatEnd = ({ notice, endTime }: Allocation): string => {
    const end = toMilliseconds(notice?.deadline ?? endTime);
    if (end === undefined) return "no end time";
    if (!notice) return formatRelativeTime(end, now);
    return `⚠ being reclaimed (${formatEnumName(Notice_Reason[notice.reason])}), due ${formatRelativeTime(end, now)}`;
  };
  const formatDevices = ({ resources }: Allocation): string =>
    (resources?.entries ?? []).flatMap(({ device }) => device || []).join(", ");
  return [
    { title: "Allocation", renderCell: (allocation) => allocation.id },
    { title: "Framework", renderCell: (allocation) => allocation.frameworkId },
    { title: "Team", renderCell: (allocation) => <Team role={allocation.role} /> },
    { title: "Has", renderCell: (allocation) => summarizeResources(allocation.resources?.entries) },
    { title: "Devices", renderCell: formatDevices },
    {
      title: "Started",
      renderCell: (allocation) =>
        formatRelativeTime(toMilliseconds(allocation.createTime) ?? now, now),
    },
    { title: "Ends", renderCell: formatEnd },
    { title: "Labels", renderCell: (allocation) => formatKeyValuePairs(allocation.labels) },
  ];
}

const RESERVED_COLUMNS: Column<Resource>[] = [
  { title: "Resource", renderCell: (entry) => entry.name },
  { title: "Amount", renderCell: formatResourceValue },
  { title: "For", renderCell: (entry) => <Team role={entry.reservations.at(-1)?.role ?? "*"} /> },
  {
    title: "Made",
    renderCell: ({ reservations }) => {
      const { dynamic, principal } = reservations.at(-1) ?? {};
      return dynamic ? `dynamically${principal ? ` by ${principal}` : ""}` : "statically";
    },
  },
  {
    title: "Labels",
    renderCell: (entry) => formatKeyValuePairs(entry.reservations.at(-1)?.labels),
  },
  {
    title: "Volume",
    renderCell: ({ volume, shared }) =>
      volume && `${volume.id} at ${volume.containerPath}${shared ? ", shared" : ""}`,
  },
];

export function MachineView({ params }: { params: Params }): JSX.Element {
  const now = useNow();
  return (
    <FetchBoundary result={useView(MachineSchema, "machine", params)}>
      {({ agent, conditions, allocations, paging }) => {
        if (!agent) return null;
        const reserved = agent.total?.entries.filter((entry) => entry.reservations.length) ?? [];
        const hiddenCount = agent.allocationCount - (paging?.itemCount ?? 0);
        return (
          <>
            <section>
              <div class="heading">
                <h2>{agent.id}</h2>
                <Link to={buildUrl("/timeline", { q: agent.id })}>Its timeline</Link>
                <Link to={buildUrl("/what-if", { agent: agent.id })}>What if it were drained?</Link>
              </div>
              <AgentDetails agent={agent} conditions={conditions} />
            </section>
            <section>
              <h2>Allocations</h2>
              {agent.allocationCount === 0 && <p>This machine has no allocations.</p>}
              {allocations.length > 0 && (
                <Table
                  label="Allocations"
                  rows={allocations}
                  getKey={(allocation) => String(allocation.uid)}
                  columns={buildAllocationColumns(now)}
                />
              )}
              {hiddenCount > 0 && (
                <p class="note">
                  You do not have permission to view {hiddenCount} of the allocations.
                </p>
              )}
              <Pager paging={paging} />
            </section>
            <section>
              <h2>Reservations and volumes</h2>
              {reserved.length > 0 ? (
                <Table label="Reservations" rows={reserved} columns={RESERVED_COLUMNS} />
              ) : (
                <p>This machine has no reservations.</p>
              )}
            </section>
          </>
        );
      }}
    </FetchBoundary>
  );
}
