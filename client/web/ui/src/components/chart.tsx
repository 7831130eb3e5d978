// Chart.js wrappers. Series differ in dash pattern or hatching as well as in color.
import {
  BarController,
  BarElement,
  CategoryScale,
  Chart,
  type ChartConfiguration,
  Filler,
  Legend,
  LinearScale,
  LineController,
  LineElement,
  PointElement,
  Tooltip,
} from "chart.js";
import type { JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";

Chart.register(BarController, BarElement, CategoryScale, Filler, Legend, LinearScale);
Chart.register(LineController, LineElement, PointElement, Tooltip);

const DASHES = [[], [8, 4], [2, 3], [10, 3, 2, 3]];
const darkModeQuery = matchMedia("(prefers-color-scheme: dark)");

function getThemeColor(name: string): string {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

function createHatchPattern(color: string): CanvasPattern | string {
  const tile = Object.assign(document.createElement("canvas"), { width: 6, height: 6 });
  const context = tile.getContext("2d");
  if (!context) return color;
  context.fillStyle = color;
  context.fillRect(0, 0, 3, 6);
  return context.createPattern(tile, "repeat") ?? color;
}

interface CanvasProps {
  label: string;
  height: number;
  buildConfig: () => ChartConfiguration;
}

function Canvas({ label, height, buildConfig }: CanvasProps): JSX.Element {
  const canvas = useRef<HTMLCanvasElement>(null);
  const chart = useRef<Chart>();
  useEffect(() => () => chart.current?.destroy(), []);
  useEffect(() => {
    const drawChart = (): void => {
      if (!canvas.current) return;
      Chart.defaults.color = getThemeColor("text-muted");
      Chart.defaults.borderColor = getThemeColor("border");
      const { type, data, options } = buildConfig();
      const mergedOptions = { ...options, animation: false, maintainAspectRatio: false } as const;
      chart.current ??= new Chart(canvas.current, { type, data, options: mergedOptions });
      Object.assign(chart.current, { data, options: mergedOptions }).update();
    };
    drawChart();
    darkModeQuery.addEventListener("change", drawChart);
    return () => darkModeQuery.removeEventListener("change", drawChart);
  });
  return (
    <div class="chart" style={{ height: `${height}px` }}>
      <canvas ref={canvas} role="img" aria-label={label} />
    </div>
  );
}

export interface Series {
  name: string;
  /** A null value is drawn as a gap. */
  values: (number | null)[];
}

export interface Axis {
  format: (value: number) => string;
  /** The tick interval. Defaults to a round number. */
  step?: number;
}

interface LineChartProps {
  label: string;
  xValues: number[];
  x: Axis;
  y: Axis;
  series: Series[];
}

function buildTickOptions(axis: Axis): object {
  const formatTick = (
    value: string | number,
    index: number,
    ticks: { value: number }[],
  ): string => {
    const text = axis.format(Number(value));
    return index > 0 && text === axis.format(ticks[index - 1]?.value ?? 0) ? "" : text;
  };
  return { callback: formatTick, stepSize: axis.step, maxRotation: 0, includeBounds: false };
}

/** Draws one line per series, and fills the area under the first. */
export function LineChart({ label, xValues, x, y, series }: LineChartProps): JSX.Element {
  const buildConfig = (): ChartConfiguration => ({
    type: "line",
    data: {
      labels: xValues,
      datasets: series.map(({ name, values }, index) => ({
        label: name,
        data: values,
        borderColor: getThemeColor(`line${index % DASHES.length}`),
        borderDash: DASHES[index % DASHES.length],
        borderWidth: 2,
        backgroundColor: index === 0 ? getThemeColor("area-fill") : "transparent",
        fill: index === 0,
        pointRadius: values.filter((value) => value !== null).length === 1 ? 4 : 0,
        order: -index,
      })),
    },
    options: {
      interaction: { mode: "index", intersect: false },
      scales: {
        x: { type: "linear", min: xValues[0], max: xValues.at(-1), ticks: buildTickOptions(x) },
        y: { beginAtZero: true, ticks: buildTickOptions(y) },
      },
      plugins: {
        legend: { display: series.length > 1, reverse: true },
        tooltip: {
          callbacks: {
            title: (items) => x.format(items[0]?.parsed.x ?? 0),
            label: (item) => `${item.dataset.label ?? ""}: ${y.format(item.parsed.y ?? 0)}`,
          },
        },
      },
    },
  });
  return <Canvas label={label} height={260} buildConfig={buildConfig} />;
}

interface BarChartProps {
  label: string;
  groups: string[];
  valueAxis: Axis;
  /** One or two series. */
  series: Series[];
}

export function BarChart({ label, groups, valueAxis, series }: BarChartProps): JSX.Element {
  const buildConfig = (): ChartConfiguration => ({
    type: "bar",
    data: {
      labels: groups.map((group) => (group.length > 24 ? `${group.slice(0, 23)}…` : group)),
      datasets: series.map(({ name, values }, index) => ({
        label: name,
        data: values,
        borderColor: getThemeColor(`line${index}`),
        borderWidth: 1,
        backgroundColor:
          index === 0 ? getThemeColor("line0") : createHatchPattern(getThemeColor("line1")),
      })),
    },
    options: {
      indexAxis: "y",
      scales: {
        x: { beginAtZero: true, ticks: buildTickOptions(valueAxis) },
        y: { grid: { display: false }, ticks: { autoSkip: false } },
      },
      plugins: {
        legend: { display: series.length > 1 },
        tooltip: { callbacks: { label: (item) => valueAxis.format(item.parsed.x ?? 0) } },
      },
    },
  });
  const height = 40 + 30 * (series.length - 1) + groups.length * (12 + 14 * series.length);
  return <Canvas label={label} height={height} buildConfig={buildConfig} />;
}
