// Filter and paging controls that store their state in the URL.
import type { ComponentChildren, JSX } from "preact";

import type { Paging } from "@allot/web/v1/views_pb";
import { formatNumber } from "../format";
import { getCurrentParams, navigateTo, buildCurrentUrl, Link, type Params } from "../route";

/** Returns the current URL with the filter `changes` applied, and all page numbers reset. */
export function buildFilterUrl(changes: Params): string {
  const pages = { page: undefined, running: undefined, waiting: undefined, drains: undefined };
  return buildCurrentUrl({ ...pages, ...changes });
}

export function isFiltered(): boolean {
  const { q, role, rack, show } = getCurrentParams();
  return Boolean(q) || Boolean(role) || Boolean(show) || rack !== undefined;
}

interface FiltersProps {
  /** Placeholder text that lists the searched fields. */
  placeholder: string;
  children?: ComponentChildren;
}

export function Filters({ placeholder, children }: FiltersProps): JSX.Element {
  const params = getCurrentParams();
  const chips = [
    ["role", "Team"],
    ["rack", "Rack"],
  ] as const;
  return (
    <div class="filters" role="search">
      <label class="search">
        Search
        <input
          type="search"
          placeholder={placeholder}
          value={params.q ?? ""}
          onInput={(event) =>
            navigateTo(
              buildFilterUrl({ q: event.currentTarget.value || undefined }),
              "replaceState",
            )
          }
        />
      </label>
      {children}
      {chips.map(
        ([name, title]) =>
          params[name] !== undefined && (
            <Link
              class="chip"
              to={buildFilterUrl({ [name]: undefined })}
              title="Remove this filter"
            >
              {title}: <bdi>{params[name] || "none"}</bdi> ✕
            </Link>
          ),
      )}
    </div>
  );
}

interface ParamSelectProps {
  label: string;
  name: string;
  /** The [value, title] pair of each option. */
  options: (readonly [string, string])[];
  /** The value used when the URL has no such parameter. Defaults to "". */
  defaultValue?: string;
}

export function ParamSelect({
  label,
  name,
  options,
  defaultValue = "",
}: ParamSelectProps): JSX.Element {
  return (
    <label>
      {label}
      <select
        aria-label={label}
        value={getCurrentParams()[name] ?? defaultValue}
        onChange={(event) =>
          navigateTo(buildFilterUrl({ [name]: event.currentTarget.value || undefined }))
        }
      >
        {options.map(([value, title]) => (
          <option value={value}>{title}</option>
        ))}
      </select>
    </label>
  );
}

interface PagerProps {
  paging: Pick<Paging, "page" | "pageCount" | "itemCount"> | undefined;
  name?: string;
}

export function Pager({ paging, name = "page" }: PagerProps): JSX.Element | null {
  if (!paging || paging.pageCount < 2) return null;
  const { page, pageCount, itemCount } = paging;
  const renderPageButton = (targetPage: number, title: string): JSX.Element => (
    <button
      disabled={targetPage < 1 || targetPage > pageCount}
      onClick={() => navigateTo(buildCurrentUrl({ [name]: String(targetPage) }))}
    >
      {title}
    </button>
  );
  return (
    <p class="pager">
      {renderPageButton(page - 1, "Previous")}
      <span>
        Page {formatNumber(page)} of {formatNumber(pageCount)}, {formatNumber(itemCount)} items in
        total
      </span>
      {renderPageButton(page + 1, "Next")}
    </p>
  );
}

/** Paginates `rows` in the browser, for lists that the server does not paginate. */
export function paginateRows<Row>(rows: Row[], pageSize: number): [Row[], PagerProps["paging"]] {
  const pageCount = Math.ceil(rows.length / pageSize);
  const page = Math.max(
    Math.min(Number.parseInt(getCurrentParams().page ?? "") || 1, pageCount),
    1,
  );
  return [
    rows.slice((page - 1) * pageSize, page * pageSize),
    { page, pageCount, itemCount: rows.length },
  ];
}
