// All view state is stored in the URL, so that every view can be bookmarked.
import type { ComponentChildren, HTMLAttributes, JSX } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";

/** Query parameters. Undefined values are omitted from the URL. */
export type Params = Record<string, string | undefined>;

export function buildUrl(path: string, params: Params = {}): string {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(params)) {
    if (value !== undefined) query.set(name, value);
  }
  return query.size > 0 ? `${path}?${query.toString()}` : path;
}

export function getCurrentParams(): Params {
  return Object.fromEntries(new URLSearchParams(location.search));
}

/** Returns the current URL with `changes` applied to its query parameters. */
export function buildCurrentUrl(changes: Params): string {
  return buildUrl(location.pathname, { ...getCurrentParams(), ...changes });
}

export function navigateTo(
  url: string,
  historyMethod: "pushState" | "replaceState" = "pushState",
): void {
  history[historyMethod](null, "", url);
  dispatchEvent(new PopStateEvent("popstate"));
}

/** Returns the current path and query parameters, and re-renders when the URL changes. */
export function useLocation(): { path: string; params: Params } {
  const [, setUrl] = useState(location.href);
  useLayoutEffect(() => {
    const onPopState = (): void => setUrl(location.href);
    addEventListener("popstate", onPopState);
    return () => removeEventListener("popstate", onPopState);
  }, []);
  return { path: location.pathname, params: getCurrentParams() };
}

interface LinkProps extends HTMLAttributes<HTMLAnchorElement> {
  to: string;
  children: ComponentChildren;
}

export function Link({ to, ...rest }: LinkProps): JSX.Element {
  const onClick = (event: MouseEvent): void => {
    if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    navigateTo(to);
  };
  return <a href={to} onClick={onClick} {...rest} />;
}
