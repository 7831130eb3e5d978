// Reports the connection state, and whether the displayed data is stale.
import { createContext, type JSX } from "preact";
import { useContext } from "preact/hooks";

import { type ConnectionState, ConnectionState_State as State } from "@allot/web/v1/views_pb";
import type { FetchResult } from "./api";
import { formatTime, toMilliseconds, formatNumber, formatDuration } from "./format";

export const ConnectionStateContext = createContext<ConnectionState | undefined>(undefined);

/** Returns the current time according to `allot web`, since the browser's clock may be wrong. */
export function useNow(): number {
  return toMilliseconds(useContext(ConnectionStateContext)?.currentTime) ?? 0;
}

/** Returns the caller's name if it is authorized to view only its own work. */
export function useRestrictedCaller(): string | undefined {
  const { caller, lastSyncTime } = useContext(ConnectionStateContext) ?? {};
  return caller && !caller.isViewer && lastSyncTime ? caller.name : undefined;
}

export interface ConnectionBadge {
  badge: string;
  variant: "live" | "loading" | "stale";
  message?: string;
}

export function getConnectionBadge({ data, error }: FetchResult<ConnectionState>): ConnectionBadge {
  const lastSyncTime = toMilliseconds(data?.lastSyncTime);
  const age = (toMilliseconds(data?.currentTime) ?? 0) - (lastSyncTime ?? 0);
  const staleText =
    lastSyncTime === undefined
      ? ""
      : ` The data shown is stale: last updated at ${formatTime(lastSyncTime, age)}`;
  if (error !== undefined) {
    const message = `The connection to allot web was lost. Restart it, and the page reconnects automatically.${staleText}`;
    return {
      badge: "Disconnected",
      variant: "stale",
      message: staleText ? `${message}.` : message,
    };
  }
  const staleTextWithAge = staleText && `${staleText}, ${formatDuration(age)} ago.`;
  switch (data?.state) {
    case State.LIVE:
      return { badge: "Live", variant: "live" };
    case State.LAGGING:
      return {
        badge: "Lagging",
        variant: "stale",
        message: `Cluster updates are arriving faster than allot web can process them.${staleTextWithAge}`,
      };
    case State.UNREACHABLE:
      return {
        badge: "Server unreachable",
        variant: "stale",
        message: `The server is unreachable. The page reconnects automatically.${staleTextWithAge} (${data.errorMessage})`,
      };
    case State.DENIED:
      return {
        badge: "Access denied",
        variant: "stale",
        message: `The server rejected the request from allot web: ${data.errorMessage}.${staleTextWithAge}`,
      };
    default:
      return {
        badge: "Loading",
        variant: "loading",
        message:
          data &&
          `Loading the cluster state: ${formatNumber(data.loadedObjectCount)} objects so far.${staleTextWithAge}`,
      };
  }
}

export function LimitedAccessBanner(): JSX.Element | null {
  const caller = useRestrictedCaller();
  if (caller === undefined) return null;
  return (
    <p class="banner">
      Principal <bdi>{caller}</bdi> can view all machines and teams, but only its own work and
      usage. Use a viewer's token to see everything.
    </p>
  );
}
