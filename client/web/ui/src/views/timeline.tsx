import type { JSX } from "preact";

import {
  type Timeline,
  type Timeline_Bar as Bar,
  Timeline_Bar_Kind as Kind,
  TimelineSchema,
} from "@allot/web/v1/views_pb";
import { useView } from "../api";
import {
  formatTime,
  DAY,
  formatRelativeTime,
  HOUR,
  formatEnumName,
  MINUTE,
  toMilliseconds,
  formatNumber,
  chooseTickStep,
} from "../format";
import { useNow } from "../connection_status";
import { ParamSelect, buildFilterUrl, Filters, Pager } from "../components/filters";
import {
  ForecastFootnote,
  EmptyState,
  FetchBoundary,
  InlineCodeText,
} from "../components/messages";
import { Team } from "../components/team";
import { Link, type Params, buildUrl } from "../route";

const SECTIONS = [
  ["waiting", "To start"],
  ["running", "Running"],
  ["drains", "Drains"],
] as const;

const HORIZONS = new Map([
  ["10m", 10 * MINUTE],
  ["30m", 30 * MINUTE],
  ["1h", HOUR],
  ["2h", 2 * HOUR],
  ["3h", 3 * HOUR],
  ["6h", 6 * HOUR],
  ["12h", 12 * HOUR],
  ["1d", DAY],
  ["3d", 3 * DAY],
  ["7d", 7 * DAY],
  ["30d", 30 * DAY],
]);

interface TimeRange {
  from: number;
  now: number;
  to: number;
}

/**
 * Uses the horizon `ahead`, or by default the shortest horizon that includes the end of all running
 * work and the start of all waiting work.
 */
function computeTimeRange(view: Timeline, now: number, ahead = ""): TimeRange {
  const work = [...(view.waiting?.bars ?? []), ...(view.running?.bars ?? [])];
  const bars = work.length > 0 ? work : (view.drains?.bars ?? []);
  const times = bars.map(({ startTime, endTime }) => {
    const startMs = toMilliseconds(startTime) ?? now;
    return startMs > now ? startMs : (toMilliseconds(endTime) ?? now);
  });
  const minHorizonMs = (Math.max(now, ...times) - now) * 1.15;
  const horizonMs = HORIZONS.get(ahead) ?? [...HORIZONS.values()].find((ms) => ms >= minHorizonMs);
  const ms = horizonMs ?? 30 * DAY;
  return { from: now - ms / 8, now, to: now + ms };
}

function toPercentOffset({ from, to }: TimeRange, ms: number): number {
  return Math.min(Math.max((ms - from) / (to - from), 0), 1) * 100;
}

function describeBar({ kind, startTime, endTime, detail }: Bar, now: number): string {
  const startMs = toMilliseconds(startTime);
  const endMs = toMilliseconds(endTime);
  const endText =
    endMs === undefined
      ? "no end time"
      : `${endMs < now ? "⚠ was due to end" : "ends"} ${formatRelativeTime(endMs, now)}`;
  const startText =
    startMs === undefined ? undefined : formatRelativeTime(Math.max(startMs, now), now);
  const unknownStartText = detail
    ? `start time unknown: ${detail}`
    : "start time is being computed";
  switch (kind) {
    case Kind.BACKFILL:
      return `backfill, ${detail}; ${endText}`;
    case Kind.RECLAIMED:
      return `⚠ being reclaimed (${detail}), due ${formatRelativeTime(endMs ?? now, now)}`;
    case Kind.HOLD:
      return `resources are held; ${startText ? `starts ${startText}` : unknownStartText}`;
    case Kind.EXPECTED:
      return startText ? `expected ${startText}` : unknownStartText;
    case Kind.DRAIN:
      return `${startText ? `drains ${startText}` : "being drained"}${detail && `: ${detail}`}`;
    default:
      return endText;
  }
}

function TimelineRow({ bar, timeRange }: { bar: Bar; timeRange: TimeRange }): JSX.Element {
  const startMs =
    toMilliseconds(bar.startTime) ?? (bar.kind === Kind.DRAIN ? timeRange.from : undefined);
  const endMs = Math.max(toMilliseconds(bar.endTime) ?? Infinity, timeRange.now);
  // Clamp to 99%, so that a bar that starts after the time range is still visible.
  const left = Math.min(toPercentOffset(timeRange, startMs ?? 0), 99);
  const omittedCount = bar.agentCount - bar.agentIds.length;
  return (
    <li>
      <div>
        <b>{bar.title}</b>{" "}
        {bar.role && <Team role={bar.role} to={buildFilterUrl({ role: bar.role })} />}
        <div class="note">
          {bar.resourceSummary.replaceAll(";", "; ")}
          {bar.agentIds.map((id, index) => (
            <>
              {index === 0 ? " on " : ", "}
              <Link to={buildUrl("/machine", { id })}>{id}</Link>
            </>
          ))}
          {omittedCount > 0 && ` and ${formatNumber(omittedCount)} more`}
        </div>
      </div>
      <div class="track" style={{ "--now": `${toPercentOffset(timeRange, timeRange.now)}%` }}>
        {startMs !== undefined && (
          <span
            class={`timeline-bar ${formatEnumName(Kind[bar.kind])} ${endMs > timeRange.to ? "continues" : ""}`}
            style={{ left: `${left}%`, width: `${toPercentOffset(timeRange, endMs) - left}%` }}
          />
        )}
        <span class="caption">
          <InlineCodeText text={describeBar(bar, timeRange.now)} />
        </span>
      </div>
    </li>
  );
}

function TimeAxis({ timeRange }: { timeRange: TimeRange }): JSX.Element {
  const rangeMs = timeRange.to - timeRange.from;
  const step = chooseTickStep(rangeMs, innerWidth < 700 ? 3 : 7);
  const offset = new Date(timeRange.now).getTimezoneOffset() * MINUTE;
  const ticks: [number, string][] = [[timeRange.now, "now"]];
  const firstTickMs = Math.ceil((timeRange.now + rangeMs / 10 - offset) / step) * step + offset;
  for (let ms = firstTickMs; ms < timeRange.to - rangeMs / 20; ms += step) {
    ticks.push([ms, formatTime(ms, Math.max(rangeMs, HOUR))]);
  }
  return (
    <div class="time-axis" aria-hidden="true">
      {ticks.map(([ms, text]) => (
        <span style={{ left: `${toPercentOffset(timeRange, ms)}%` }}>{text}</span>
      ))}
    </div>
  );
}

export function TimelineView({ params: { ahead, ...params } }: { params: Params }): JSX.Element {
  const now = useNow();
  const horizons = [...HORIZONS.keys()].map((name) => [name, name] as const);
  return (
    <>
      <Filters placeholder="A job, machine or team">
        <ParamSelect label="Look ahead" name="ahead" options={[["", "To fit"], ...horizons]} />
      </Filters>
      <FetchBoundary result={useView(TimelineSchema, "timeline", params)}>
        {(view) => {
          const timeRange = computeTimeRange(view, now, ahead);
          const sections = SECTIONS.filter(([name]) => view[name]?.bars.length);
          if (sections.length === 0) {
            return (
              <EmptyState
                isCallerScoped
                title="No work is running or planned"
                command="allot submit --resources gpus:1 --duration 4h -- ./train.sh"
              >
                Give jobs a duration, so that start times can be forecast for the jobs that wait for
                them.
              </EmptyState>
            );
          }
          return (
            <>
              {sections.map(([name, title]) => (
                <section key={name} class="timeline" aria-label={title}>
                  <div>
                    <h2>{title}</h2>
                    <TimeAxis timeRange={timeRange} />
                  </div>
                  <ul>
                    {view[name]?.bars.map((bar) => (
                      <TimelineRow key={String(bar.uid)} bar={bar} timeRange={timeRange} />
                    ))}
                  </ul>
                  <Pager paging={view[name]?.paging} name={name} />
                </section>
              ))}
              <ForecastFootnote status={view.forecast} />
            </>
          );
        }}
      </FetchBoundary>
    </>
  );
}
