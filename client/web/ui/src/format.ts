// Formats values for display, in the CLI's notation where it has one.
import { type Timestamp, timestampMs } from "@bufbuild/protobuf/wkt";

export type Amounts = Record<string, number>;

export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

const decimalFormat = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const integerFormat = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

export function formatNumber(value: number): string {
  return (value >= 1000 ? integerFormat : decimalFormat).format(value);
}

export function formatCount(count: number, noun: string): string {
  return `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function formatPercent(fraction: number): string {
  return `${formatNumber(Math.round(fraction * 1000) / 10)}%`;
}

/** Returns `amounts[name]`, or 0. Ignores inherited keys, since `name` could be "constructor". */
export function getAmount(amounts: Amounts | undefined, name: string): number {
  return amounts && Object.hasOwn(amounts, name) ? (amounts[name] ?? 0) : 0;
}

/** Formats memory and disk with a binary unit. An empty `name` means that `value` is a share. */
export function formatAmount(name: string, value: number): string {
  if (name === "") return formatPercent(value);
  if ((name !== "mem" && name !== "disk") || value === 0) return formatNumber(value);
  const power = Math.min(Math.max(Math.floor(Math.log2(value) / 10), 0), 3);
  return formatNumber(Math.round((value / 1024 ** power) * 10) / 10) + "MGTP".charAt(power);
}

/** Returns text such as "cpus:9; mem:18G". */
export function formatAmounts(amounts: Amounts = {}): string {
  const names = Object.keys(amounts).sort();
  return names.map((name) => `${name}:${formatAmount(name, getAmount(amounts, name))}`).join("; ");
}

/** Removes per-model entries such as gpus/A100, which the base resource already includes. */
export function omitModels(amounts: Amounts = {}): Amounts {
  return Object.fromEntries(Object.entries(amounts).filter(([name]) => !name.includes("/")));
}

/** Formats `ms` with its two largest units, such as "45s" or "3h12m". */
export function formatDuration(ms: number): string {
  const seconds = Math.round(Math.max(ms, 0) / 1000);
  const parts = [
    [Math.floor(seconds / 86_400), "d"],
    [Math.floor(seconds / 3600) % 24, "h"],
    [Math.floor(seconds / 60) % 60, "m"],
    [seconds % 60, "s"],
  ] as const;
  const firstIndex = parts.findIndex(([count]) => count > 0);
  if (firstIndex < 0) return "0s";
  const displayedParts = parts.slice(firstIndex, firstIndex + 2).filter(([count]) => count > 0);
  return displayedParts.map(([count, unit]) => `${count}${unit}`).join("");
}

export function toMilliseconds(time: Timestamp | undefined): number | undefined {
  return time && timestampMs(time);
}

/** Returns text such as "now", "in 30s" or "5m2s ago". */
export function formatRelativeTime(ms: number, now: number): string {
  if (Math.abs(ms - now) < 1000) return "now";
  return ms > now ? `in ${formatDuration(ms - now)}` : `${formatDuration(now - ms)} ago`;
}

const time = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" } as const;
const secondFormat = new Intl.DateTimeFormat("en", { ...time, second: "2-digit" });
const minuteFormat = new Intl.DateTimeFormat("en", time);
const dateFormat = new Intl.DateTimeFormat("en", { ...time, month: "short", day: "numeric" });

/** Formats `ms` in the local time zone, with a precision suited to a range of `rangeMs`. */
export function formatTime(ms: number, rangeMs: number): string {
  if (rangeMs < 30 * MINUTE) return secondFormat.format(ms);
  return (rangeMs < DAY ? minuteFormat : dateFormat).format(ms);
}

/** Returns a round tick interval that gives at most `maxTickCount` ticks over `rangeMs`. */
export function chooseTickStep(rangeMs: number, maxTickCount: number): number {
  const steps = [1, 2, 5, 10, 15, 30].flatMap((count) => [count * 1000, count * MINUTE]);
  steps.push(...[1, 2, 3, 6, 12].map((count) => count * HOUR));
  steps.push(...[1, 2, 5, 10, 30, 60, 120].map((count) => count * DAY));
  return Math.min(...steps.filter((step) => step * maxTickCount >= rangeMs), 360 * DAY);
}

/** Converts an enumerator name such as "TIME_LIMIT" to "time limit". */
export function formatEnumName(enumerator: string | undefined): string {
  return (enumerator ?? "unknown").toLowerCase().replaceAll("_", " ");
}
