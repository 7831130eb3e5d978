import type { JSX } from "preact";

import type { Cluster } from "@allot/v1/cluster_pb";
import {
  type Overview_Alert as Alert,
  Overview_Alert_Kind as Kind,
  type Overview_RoleAllocation as RoleAllocation,
  OverviewSchema,
} from "@allot/web/v1/views_pb";
import { useView } from "../api";
import {
  formatAmount,
  getAmount,
  formatAmounts,
  formatCount,
  formatNumber,
  formatPercent,
  omitModels,
} from "../format";
import { EmptyState, FetchBoundary, InlineCodeText } from "../components/messages";
import { Table } from "../components/table";
import { Segment, Team, AnonymousSegment } from "../components/team";
import { Link, buildUrl } from "../route";

interface AlertText {
  noun: string;
  advice: string;
  getUrl?: (subject: string) => string;
}

const buildMachineUrl = (id: string): string => buildUrl("/machine", { id });

const ALERT_TEXTS: Partial<Record<Kind, AlertText>> = {
  [Kind.UNREACHABLE_MACHINE]: {
    noun: "unreachable machine",
    advice:
      "An unreachable machine receives no new work, and its allocations are eventually marked as lost.",
    getUrl: buildMachineUrl,
  },
  [Kind.UNHEALTHY_MACHINE]: {
    noun: "unhealthy machine",
    advice: "An unhealthy machine receives no new work until its health check passes.",
    getUrl: buildMachineUrl,
  },
  [Kind.OVERDUE_NOTICE]: {
    noun: "overdue notice",
    advice:
      "An allocation is still running after its notice deadline. `allot allocation release` ends it immediately.",
    getUrl: buildMachineUrl,
  },
  [Kind.UNMET_GUARANTEE]: {
    noun: "unmet guarantee",
    advice: "A team is waiting for resources that are within its guarantee.",
    getUrl: (role) => buildUrl("/queue", { role }),
  },
  [Kind.INFEASIBLE_WORK]: {
    noun: "infeasible request",
    advice: "The request would not fit even if the cluster were idle.",
    getUrl: (q) => buildUrl("/queue", { q, show: "infeasible" }),
  },
};

function AlertCard({ alert }: { alert: Alert }): JSX.Element {
  const alertText = ALERT_TEXTS[alert.kind] ?? {
    noun: "warning",
    advice: "Reported by the server.",
  };
  const omittedCount = alert.count - alert.examples.length;
  return (
    <article class="alert-card">
      <h3>⚠ {formatCount(alert.count, alertText.noun)}</h3>
      <p class="note">
        <InlineCodeText text={alertText.advice} />
      </p>
      <ul>
        {alert.examples.map(({ subject, detail }) => (
          <li>
            {alertText.getUrl && <Link to={alertText.getUrl(subject)}>{subject}</Link>} {detail}
          </li>
        ))}
        {omittedCount > 0 && <li>and {formatNumber(omittedCount)} more</li>}
      </ul>
    </article>
  );
}

function UtilizationBars({
  cluster,
  roleAllocations,
}: {
  cluster: Cluster;
  roleAllocations: RoleAllocation[];
}): JSX.Element {
  const rows = Object.keys(cluster.total?.regular ?? {})
    .sort()
    .map((name) => {
      const total = getAmount(cluster.total?.regular, name);
      const allocated = getAmount(cluster.allocated?.regular, name);
      const offered = getAmount(cluster.offered?.regular, name);
      const parts = roleAllocations.map(({ role, allocated }) => ({
        role,
        fraction: getAmount(allocated, name) / total,
      }));
      const othersFraction = parts.reduce(
        (remaining, part) => remaining - part.fraction,
        allocated / total,
      );
      return (
        <div class="utilization" key={name}>
          <bdi>{name}</bdi>
          <div class="bar" aria-hidden="true">
            {parts.map((part) => part.fraction > 0 && <Segment {...part} />)}
            <AnonymousSegment kind="others" fraction={othersFraction} />
            <AnonymousSegment kind="offered" fraction={offered / total} />
          </div>
          <span>
            <b>{formatPercent(allocated / total)}</b> {formatAmount(name, allocated)} of{" "}
            {formatAmount(name, total)}
            {offered > 0 && `; ${formatAmount(name, offered)} offered`}
          </span>
        </div>
      );
    });
  const uncountedItemNames = cluster.itemNames.filter(
    (name) => !getAmount(cluster.total?.regular, name),
  );
  return (
    <>
      {rows}
      {uncountedItemNames.length > 0 && (
        <p class="note">
          Items of {uncountedItemNames.join(", ")} are shown on <Link to="/machines">the map</Link>.
          To count them here and in shares, use <code>allotd --count-items</code>.
        </p>
      )}
    </>
  );
}

function ClusterCounts({ cluster }: { cluster: Cluster }): JSX.Element {
  const counts = [
    ["/machines", cluster.agentCount, "Machines"],
    ["/teams", cluster.roleCount, "Teams"],
    ["/timeline", cluster.allocationCount, "Allocations"],
    ["/queue", Number(cluster.waitingUnits), "Waiting units"],
  ] as const;
  return (
    <div class="counts">
      {counts.map(([path, count, title]) => (
        <Link to={path}>
          <b>{formatNumber(count)}</b> {title}
        </Link>
      ))}
    </div>
  );
}

function TeamAllocationTable({
  roleAllocations,
  count,
}: {
  roleAllocations: RoleAllocation[];
  count: number;
}): JSX.Element {
  if (count === 0) {
    return (
      <p>
        Nothing is allocated. Connect a scheduler, or queue a job with <code>allot submit</code>.
      </p>
    );
  }
  return (
    <>
      <Table
        label="Allocations by team"
        rows={roleAllocations}
        getKey={(row) => row.role}
        columns={[
          { title: "Team", renderCell: (row) => <Team role={row.role} /> },
          { title: "Share", class: "number", renderCell: (row) => formatPercent(row.share) },
          {
            title: "Allocated",
            renderCell: (row) => formatAmounts(omitModels(row.allocated)),
          },
        ]}
      />
      {count > roleAllocations.length && (
        <p class="note">
          The hatched parts of the bars are{" "}
          <Link to="/teams">{formatCount(count - roleAllocations.length, "smaller team")}</Link>.
        </p>
      )}
    </>
  );
}

export function OverviewView(): JSX.Element {
  return (
    <FetchBoundary result={useView(OverviewSchema, "overview")}>
      {({ cluster, roleAllocations, allocatedRoleCount, alerts }) => (
        <>
          {cluster?.agentCount ? (
            <>
              <ClusterCounts cluster={cluster} />
              <section>
                <h2>Utilization</h2>
                <UtilizationBars cluster={cluster} roleAllocations={roleAllocations} />
              </section>
            </>
          ) : (
            <EmptyState title="The cluster has no machines" command="allot agent serve">
              Run this on each machine, or load a cluster file with <code>allot apply</code>.
            </EmptyState>
          )}
          <div class="columns">
            <section>
              <h2>Allocations by team</h2>
              <TeamAllocationTable roleAllocations={roleAllocations} count={allocatedRoleCount} />
            </section>
            <section>
              <h2>Alerts</h2>
              {alerts.length === 0 && <p>✓ No alerts.</p>}
              {alerts.map((alert) => (
                <AlertCard key={alert.kind} alert={alert} />
              ))}
            </section>
          </div>
        </>
      )}
    </FetchBoundary>
  );
}
