import type { JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";

import { ConnectionStateSchema } from "@allot/web/v1/views_pb";
import { useView } from "./api";
import {
  LimitedAccessBanner,
  ConnectionStateContext,
  getConnectionBadge,
} from "./connection_status";
import { getTeamMarker } from "./components/team";
import { Link, type Params, useLocation } from "./route";
import { MachineView } from "./views/machine";
import { MachinesView } from "./views/machines";
import { OverviewView } from "./views/overview";
import { QueueView } from "./views/queue";
import { TeamsView } from "./views/teams";
import { TimelineView } from "./views/timeline";
import { UsageView } from "./views/usage";
import { WhatIfView } from "./views/what_if";

interface Route {
  path: string;
  title: string;
  View: (props: { params: Params }) => JSX.Element;
  /** The path of the tab to highlight, for a route that has no tab. */
  parentPath?: string;
}

// The HTTP router of `allot web` must serve the page at each of these paths.
const HOME: Route = { path: "/", title: "Overview", View: OverviewView };
const ROUTES: Route[] = [
  HOME,
  { path: "/teams", title: "Teams", View: TeamsView },
  { path: "/machines", title: "Machines", View: MachinesView },
  { path: "/machine", title: "Machine", View: MachineView, parentPath: "/machines" },
  { path: "/queue", title: "Queue", View: QueueView },
  { path: "/timeline", title: "Timeline", View: TimelineView },
  { path: "/usage", title: "Usage", View: UsageView },
  { path: "/what-if", title: "What-if", View: WhatIfView },
];

export function App(): JSX.Element {
  const { path, params } = useLocation();
  const { title, View, parentPath } = ROUTES.find((route) => route.path === path) ?? HOME;
  const connectionState = useView(
    ConnectionStateSchema,
    "connection-state",
    {},
    { timeoutMs: 10_000 },
  );
  const { badge, variant, message } = getConnectionBadge(connectionState);
  connectionState.data?.activeRoles.forEach(getTeamMarker);

  const main = useRef<HTMLElement>(null);
  const previousPath = useRef(path);
  useEffect(() => {
    document.title = `${title} · allot`;
    if (previousPath.current === path) return;
    previousPath.current = path;
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [path]);

  const tabs = ROUTES.filter((route) => !route.parentPath).map((route) => (
    <Link to={route.path} aria-current={route.path === (parentPath ?? path) ? "page" : undefined}>
      {route.title}
    </Link>
  ));
  return (
    <ConnectionStateContext.Provider value={connectionState.data}>
      <header>
        <button class="skip" onClick={() => main.current?.focus()}>
          Skip to the view
        </button>
        <strong>allot</strong>
        <nav aria-label="Views">{tabs}</nav>
        <span class={`badge ${variant}`} role="status">
          {badge}
        </span>
      </header>
      {message && <p class={`banner ${variant}`}>{message}</p>}
      <LimitedAccessBanner />
      <main ref={main} tabIndex={-1} class={variant}>
        <h1>{title}</h1>
        {connectionState.data?.lastSyncTime && <View params={params} />}
      </main>
    </ConnectionStateContext.Provider>
  );
}
