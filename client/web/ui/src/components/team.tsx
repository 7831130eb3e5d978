// Each team is identified by a color and a letter, so that color is never the only cue.
import type { JSX } from "preact";

import { Link, buildUrl } from "../route";

const COLOR_COUNT = 10;

// Indexes are assigned on first use, so a team's marker is stable until the page is reloaded.
const indexByRole = new Map<string, number>();

export function getTeamMarker(role: string): { letter: string; colorClass: string } {
  const index = indexByRole.get(role) ?? indexByRole.size;
  indexByRole.set(role, index);
  const suffix = Math.floor(index / 26);
  return {
    letter: String.fromCharCode(65 + (index % 26)) + (suffix > 0 ? String(suffix) : ""),
    colorClass: `color${index % COLOR_COUNT}`,
  };
}

/** A team's marker and name. Links to `to`, or by default to the team in the Teams view. */
export function Team({ role, to }: { role: string; to?: string }): JSX.Element {
  const { letter, colorClass } = getTeamMarker(role);
  return (
    <Link class="team" to={to ?? buildUrl("/teams", { team: role })}>
      <span class={`team-marker ${colorClass}`} aria-hidden="true">
        {letter}
      </span>
      <bdi>{role}</bdi>
    </Link>
  );
}

/** One team's segment of a stacked bar. */
export function Segment({ role, fraction }: { role: string; fraction: number }): JSX.Element {
  const { letter, colorClass } = getTeamMarker(role);
  return (
    <span class={`segment ${colorClass}`} style={{ width: `${fraction * 100}%` }} title={role}>
      {letter}
    </span>
  );
}

/** A bar segment that is not attributed to a team. */
export function AnonymousSegment(props: {
  kind: "others" | "offered";
  fraction: number;
}): JSX.Element | null {
  const { kind, fraction } = props;
  if (fraction < 1e-6) return null;
  return <span class={`segment ${kind}`} style={{ width: `${fraction * 100}%` }} title={kind} />;
}
