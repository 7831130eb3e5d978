import type { JSX } from "preact";
import { useMemo } from "preact/hooks";

import {
  type Machines,
  type Machines_Rack as Rack,
  type Machines_Slot as Slot,
  type Machines_Tile as Tile,
  MachinesSchema,
} from "@allot/web/v1/views_pb";
import { useView } from "../api";
import { formatAmount, formatCount, formatNumber, formatPercent } from "../format";
import { ParamSelect, buildFilterUrl, Filters, Pager } from "../components/filters";
import { EmptyState, FetchBoundary } from "../components/messages";
import { Segment, Team, AnonymousSegment } from "../components/team";
import { Link, type Params, buildUrl } from "../route";

/** Returns the fraction of the slot allocated to work that the caller is not authorized to view. */
function getHiddenFraction({ roleFractions, allocated }: Slot): number {
  const hiddenFraction = roleFractions.reduce(
    (remaining, part) => remaining - part.fraction,
    allocated,
  );
  return hiddenFraction > 1e-6 ? hiddenFraction : 0;
}

function describeSlot(slot: Slot, resource: string): string {
  const parts = [
    ...slot.roleFractions,
    { role: "others", fraction: getHiddenFraction(slot) },
    { role: "offered", fraction: slot.offered },
  ].filter(({ fraction }) => fraction > 0);
  const descriptions = parts.map(({ role, fraction }) => `${formatPercent(fraction)} ${role}`);
  return `${resource}${slot.name && ` ${slot.name}`}: ${descriptions.join(", ") || "free"}`;
}

function MachineTile({ tile }: { tile: Tile }): JSX.Element {
  const { id, conditions, resource, slots } = tile;
  return (
    <Link class={conditions.length > 0 ? "tile marked" : "tile"} to={buildUrl("/machine", { id })}>
      <span class="name">{id}</span>
      <span class="slots">
        {slots.map((slot) => (
          <span class="bar" role="img" title={describeSlot(slot, resource)}>
            {slot.roleFractions.map(({ role, fraction }) => (
              <Segment role={role} fraction={fraction} />
            ))}
            <AnonymousSegment kind="others" fraction={getHiddenFraction(slot)} />
            <AnonymousSegment kind="offered" fraction={slot.offered} />
          </span>
        ))}
      </span>
      <span class="note">
        {formatAmount(resource, tile.allocated)} of {formatAmount(resource, tile.total)} {resource}{" "}
        in use
      </span>
      {conditions.length > 0 && <span class="state">⚠ {conditions.join(", ")}</span>}
    </Link>
  );
}

const getRackName = (rack: Rack): string => rack.name || "No rack";

function RackSummary({ racks, rackCount, resource }: Machines): JSX.Element {
  return (
    <details class="all-racks" open>
      <summary>
        {formatCount(rackCount, "rack")}, with the percentage of {resource} allocated
        {rackCount > racks.length && `. Showing the first ${formatNumber(racks.length)}`}
      </summary>
      <div>
        {racks.map((rack) => {
          const utilization = rack.total > 0 ? rack.allocated / rack.total : 0;
          return (
            <Link
              key={rack.name}
              to={buildFilterUrl({ rack: rack.name })}
              title={getRackName(rack)}
            >
              <i style={{ width: `${utilization * 100}%` }} />
              <span class="name">{getRackName(rack)}</span>
              {`${rack.outOfServiceCount > 0 ? "⚠ " : ""}${Math.round(utilization * 100)}%`}
            </Link>
          );
        })}
      </div>
    </details>
  );
}

function RackMap({ view }: { view: Machines }): JSX.Element {
  const racks = view.racks.filter((rack) => rack.tiles.length > 0);
  const slots = racks.flatMap((rack) => rack.tiles).flatMap((tile) => tile.slots);
  const roles = new Set(slots.flatMap((slot) => slot.roleFractions).map((part) => part.role));
  return (
    <>
      {view.racks.length > racks.length && <RackSummary {...view} />}
      <p class="legend">
        {[...roles].sort().map((role) => (
          <Team key={role} role={role} to={buildFilterUrl({ role })} />
        ))}
        {slots.some(getHiddenFraction) && <span class="key others">others' work</span>}
        {slots.some((slot) => slot.offered) && <span class="key offered">offered</span>}
        <span class="key free">free</span>
      </p>
      <div class="racks">
        {racks.map((rack) => (
          <section key={rack.name} style={{ flexBasis: `${rack.tiles.length * 12 + 3}rem` }}>
            <div class="heading">
              <h2>{view.rackCount > 1 ? getRackName(rack) : rack.name || "Machines"}</h2>
              <span class="note">
                {formatCount(rack.machineCount, "machine")};{" "}
                {formatAmount(view.resource, rack.allocated)} of{" "}
                {formatAmount(view.resource, rack.total)} {view.resource}
              </span>
            </div>
            <div class="tiles">
              {rack.tiles.map((tile) => (
                <MachineTile key={tile.id} tile={tile} />
              ))}
            </div>
          </section>
        ))}
      </div>
      <Pager paging={view.paging} />
    </>
  );
}

export function MachinesView({ params }: { params: Params }): JSX.Element {
  const result = useView(MachinesSchema, "machines", params);
  const view = result.data;
  // Memoized because the map is large, and each clock update re-renders this view.
  const map = useMemo(() => view && <RackMap view={view} />, [view]);
  return (
    <>
      <Filters placeholder="A machine, rack, model or team">
        {view?.resource && (
          <ParamSelect
            label="Resource"
            name="resource"
            defaultValue={view.resource}
            options={view.resources.map((name) => [name, name])}
          />
        )}
        <ParamSelect
          label="Show"
          name="show"
          options={[
            ["", "All machines"],
            ["free", "With free capacity"],
            ["out", "Out of service"],
          ]}
        />
      </Filters>
      <FetchBoundary result={result}>
        {({ racks }) =>
          racks.length > 0 ? (
            map
          ) : (
            <EmptyState
              title="There are no machines"
              command="allot agent serve --attribute rack=r1"
            >
              Run this on each machine. The map groups machines by their <code>rack</code>{" "}
              attribute.
            </EmptyState>
          )
        }
      </FetchBoundary>
    </>
  );
}
