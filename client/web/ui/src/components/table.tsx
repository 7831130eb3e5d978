import type { ComponentChildren, JSX } from "preact";

export interface Column<Row> {
  title: string;
  renderCell: (row: Row) => ComponentChildren;
  class?: string;
}

interface Props<Row> {
  label: string;
  columns: Column<Row>[];
  rows: Row[];
  /** Returns a stable key, so that a row retains focus when other rows are added or removed. */
  getKey?: (row: Row) => string;
  /** Disables the card layout on narrow screens, for a table with few columns. */
  narrow?: boolean;
}

/** On narrow screens, each row is rendered as a card with one labeled line per column. */
export function Table<Row>({ label, columns, rows, getKey, narrow }: Props<Row>): JSX.Element {
  return (
    <div class={narrow ? "table narrow" : "table cards"}>
      <table aria-label={label}>
        <thead>
          <tr>
            {columns.map((column) => (
              <th scope="col" class={column.class}>
                {column.title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, index) => (
            <tr key={getKey?.(row) ?? index}>
              {columns.map((column) => (
                <td class={column.class} data-title={column.title}>
                  <div>{column.renderCell(row)}</div>
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
