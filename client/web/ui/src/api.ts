import { type DescMessage, fromJsonString, type MessageShape } from "@bufbuild/protobuf";
import { useLayoutEffect, useState } from "preact/hooks";

import { type Params, buildUrl } from "./route";

export interface FetchResult<T> {
  /** The last successful response. Retained during an outage, and while a new query loads. */
  data?: T;
  error?: string;
  /** The HTTP status of the error, or 0 if `allot web` did not respond. */
  code?: number;
}

export const UNAVAILABLE = 503;
const RETRY_MS = 500;

async function fetchView<Schema extends DescMessage>(
  schema: Schema,
  url: string,
  signal: AbortSignal,
): Promise<FetchResult<MessageShape<Schema>>> {
  let response: Response;
  let text: string;
  try {
    response = await fetch(url, { signal });
    text = await response.text();
  } catch {
    return { error: "`allot web` is not responding", code: 0 };
  }
  if (!response.ok) return { error: text.trim(), code: response.status };
  return { data: fromJsonString(schema, text, { ignoreUnknownFields: true }) };
}

/**
 * Polls `/api/<view>` every `intervalMs` while the tab is visible. The delay is at least three
 * times the last response time, so that a large cluster refreshes less often instead of overloading
 * `allot web`.
 */
export function useView<Schema extends DescMessage>(
  schema: Schema,
  view: string,
  params: Params = {},
  { intervalMs: intervalMs = 1000, timeoutMs = 60_000 } = {},
): FetchResult<MessageShape<Schema>> {
  const [result, setResult] = useState<FetchResult<MessageShape<Schema>>>({});
  const url = buildUrl(`/api/${view}`, params);
  useLayoutEffect(() => {
    const unmountController = new AbortController();
    let timer: number | undefined;
    const pollView = async (): Promise<void> => {
      const startTime = performance.now();
      const signal = AbortSignal.any([unmountController.signal, AbortSignal.timeout(timeoutMs)]);
      const next = await fetchView(schema, url, signal);
      if (unmountController.signal.aborted) return;
      const isOutage = next.code === 0 || next.code === UNAVAILABLE;
      setResult((previous) => (isOutage ? { ...previous, ...next } : next));
      if (intervalMs === Infinity) return;
      schedulePoll(Math.max(isOutage ? RETRY_MS : intervalMs, 3 * (performance.now() - startTime)));
    };
    const schedulePoll = (ms: number): void => {
      timer = setTimeout(() => (document.hidden ? schedulePoll(RETRY_MS) : void pollView()), ms);
    };
    void pollView();
    return () => {
      unmountController.abort();
      clearTimeout(timer);
    };
  }, [url]);
  return result;
}
