// Loading, error and empty states, and footnotes for views.
import type { ComponentChildren, JSX } from "preact";

import type { ForecastStatus } from "@allot/web/v1/views_pb";
import { type FetchResult, UNAVAILABLE } from "../api";
import { formatRelativeTime, toMilliseconds } from "../format";
import { useRestrictedCaller, useNow } from "../connection_status";
import { Link } from "../route";
import { buildFilterUrl, isFiltered } from "./filters";

/** Renders `text`, with each backtick-quoted span as a <code> element. */
export function InlineCodeText({ text }: { text: string }): JSX.Element {
  return <>{text.split("`").map((part, index) => (index % 2 ? <code>{part}</code> : part))}</>;
}

interface FetchBoundaryProps<T> {
  result: FetchResult<T>;
  children: (data: T) => ComponentChildren;
}

export function FetchBoundary<T>({ result, children }: FetchBoundaryProps<T>): JSX.Element {
  const { data, error, code } = result;
  if (data !== undefined) {
    return (
      <>
        {code === UNAVAILABLE && (
          <p class="note">
            Cannot refresh this view: <InlineCodeText text={error ?? ""} />
          </p>
        )}
        {children(data)}
      </>
    );
  }
  if (error === undefined) return <p class="note">Loading…</p>;
  return (
    <p class="problem" role="alert">
      {code === 403 ? "Permission denied: " : "Cannot load this view: "}
      <InlineCodeText text={error} />
    </p>
  );
}

interface EmptyStateProps {
  title: string;
  /** The suggested shell command. */
  command: string;
  /** Whether the view lists work, of which a restricted caller sees only its own. */
  isCallerScoped?: boolean;
  children: ComponentChildren;
}

export function EmptyState({
  title,
  command,
  isCallerScoped,
  children,
}: EmptyStateProps): JSX.Element {
  const caller = useRestrictedCaller();
  if (isFiltered()) {
    const clearedFilters = { q: undefined, role: undefined, rack: undefined, show: undefined };
    return (
      <div class="empty">
        <h2>Nothing matches</h2>
        <Link to={buildFilterUrl(clearedFilters)}>Clear the search and the filters</Link>
      </div>
    );
  }
  return (
    <div class="empty">
      <h2>
        {title}
        {isCallerScoped && caller !== undefined && ` (limited to what ${caller} can view)`}
      </h2>
      <p>{children}</p>
      <pre>{command}</pre>
    </div>
  );
}

export function ForecastFootnote({ status }: { status: ForecastStatus | undefined }): JSX.Element {
  const now = useNow();
  const time = toMilliseconds(status?.time);
  if (status?.errorMessage)
    return <p class="note">The forecast is unavailable: {status.errorMessage}</p>;
  if (time === undefined) return <p class="note">Start times are being computed…</p>;
  return (
    <p class="note">
      Start times assume that all work runs until its end time, and that no new work arrives. They
      were computed {now - time < 5000 ? "just now" : formatRelativeTime(time, now)}.
    </p>
  );
}
