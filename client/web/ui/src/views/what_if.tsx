import type { JSX, TargetedSubmitEvent } from "preact";
import { useState } from "preact/hooks";

import { MachinesSchema, TeamsSchema, WhatIfSchema } from "@allot/web/v1/views_pb";
import { useView } from "../api";
import { FetchBoundary } from "../components/messages";
import { navigateTo, type Params, buildUrl } from "../route";
import { WhatIfResult } from "./what_if_result";

interface FieldProps {
  label: string;
  name: string;
  example: string;
  params: Params;
  /** Renders autocomplete options for the input text `q`. */
  Suggestions?: (props: { q: string }) => JSX.Element;
}

function TeamSuggestions({ q }: { q: string }): JSX.Element {
  const { data } = useView(TeamsSchema, "teams", { q }, { intervalMs: Infinity });
  return (
    <>
      {data?.teams.map(({ role }) => (
        <option value={role?.name} />
      ))}
    </>
  );
}

function MachineSuggestions({ q }: { q: string }): JSX.Element {
  const { data } = useView(MachinesSchema, "machines", { q }, { intervalMs: Infinity });
  const tiles = data?.racks.flatMap((rack) => rack.tiles) ?? [];
  return (
    <>
      {tiles.slice(0, 50).map(({ id }) => (
        <option value={id} />
      ))}
    </>
  );
}

function Field({ label, name, example, params, Suggestions }: FieldProps): JSX.Element {
  const [text, setText] = useState(params[name] ?? "");
  return (
    <label>
      {label}
      <input
        name={name}
        placeholder={`such as ${example}`}
        value={text}
        onInput={(event) => setText(event.currentTarget.value)}
        list={Suggestions && `known-${name}`}
        required={Boolean(Suggestions)}
        autocomplete="off"
      />
      {Suggestions && (
        <datalist id={`known-${name}`}>
          <Suggestions q={text} />
        </datalist>
      )}
    </label>
  );
}

/** Warns if `role` does not exist, since a mistyped name would still give a plausible result. */
function UnknownTeamWarning({ role }: { role: string }): JSX.Element | null {
  const { data } = useView(TeamsSchema, "teams", { role }, { intervalMs: Infinity });
  if (data?.paging?.itemCount !== 0) return null;
  return (
    <p class="problem">
      Team <bdi>{role}</bdi> does not exist; this change would create it.
    </p>
  );
}

function WhatIfPreview({ params }: { params: Params }): JSX.Element {
  return (
    <FetchBoundary result={useView(WhatIfSchema, "what-if", params, { intervalMs: Infinity })}>
      {({ command, response }) => (
        <>
          {params.role && <UnknownTeamWarning role={params.role} />}
          <section>
            <h2>Nothing has been changed. To apply this change, run:</h2>
            <pre tabIndex={0}>{command}</pre>
          </section>
          {response && <WhatIfResult response={response} />}
        </>
      )}
    </FetchBoundary>
  );
}

export function WhatIfView({ params }: { params: Params }): JSX.Element {
  const [submitCount, setSubmitCount] = useState(0);
  const onSubmit = (event: TargetedSubmitEvent<HTMLFormElement>): void => {
    event.preventDefault();
    const query: Params = {};
    new FormData(event.currentTarget).forEach((value, name) => {
      // As in a shell, '' clears a guarantee or a limit.
      if (typeof value === "string" && value !== "") query[name] = value === "''" ? "" : value;
    });
    navigateTo(buildUrl("/what-if", query));
    setSubmitCount(submitCount + 1);
  };
  const fieldValues = Object.fromEntries(
    Object.entries(params).map(([name, value]) => [name, value || "''"]),
  );
  const hasQuery =
    (submitCount > 0 && "role" in params) ||
    ["agent", "weight", "guarantee", "limit", "lend"].some((name) => name in params);
  const url = buildUrl("", params);
  return (
    <>
      <div class="columns">
        <form onSubmit={onSubmit} key={`role${url}`}>
          <h2>Change a team's quota</h2>
          <Field
            label="Team"
            name="role"
            example="vision"
            params={fieldValues}
            Suggestions={TeamSuggestions}
          />
          <Field label="Guarantee" name="guarantee" example="gpus:8" params={fieldValues} />
          <Field label="Limit" name="limit" example="gpus:16;cpus:200" params={fieldValues} />
          <Field label="Weight" name="weight" example="2" params={fieldValues} />
          <p class="note">
            An empty field keeps its current value. <code>''</code> clears a guarantee or a limit.
          </p>
          <button class="main">Try the quota</button>
        </form>
        <form onSubmit={onSubmit} key={`agent${url}`}>
          <h2>Drain a machine</h2>
          <Field
            label="Machine"
            name="agent"
            example="node1"
            params={fieldValues}
            Suggestions={MachineSuggestions}
          />
          <Field label="From" name="at" example="+2h" params={fieldValues} />
          <p class="note">If no time is given, the drain starts now.</p>
          <button class="main">Try the drain</button>
        </form>
      </div>
      {hasQuery ? (
        <WhatIfPreview key={`${submitCount}${url}`} params={params} />
      ) : (
        <p class="note">
          Try a change to see which allocations would be reclaimed and which start times would
          change. The change is simulated, and does not affect the cluster.
        </p>
      )}
    </>
  );
}
