// A table that sorts by the heading that is pressed. Rows stay in place, so focus survives a refresh.

import { element } from "./dom.js";

const byName = new Intl.Collator("en", { numeric: true }).compare;

export class SortableTable {
  // A column has a `title` and a `value` to sort by. It may have a `text`, and `dress` its cell.
  constructor(table, columns, onChoose) {
    Object.assign(this, { columns, onChoose, rows: new Map(), items: [], order: { column: null, sign: 1 } });
    this.headings = columns.map((column) => {
      const [heading, button] = [element("th", "", { scope: "col" }), element("button", column.title, { type: "button" })];
      heading.classList.toggle("words", Boolean(column.isWords));
      button.addEventListener("click", () => this.sortBy(column));
      heading.append(button);
      return heading;
    });
    table.createTHead().insertRow().append(...this.headings);
    this.body = table.createTBody();
  }

  sortBy(column) {
    const first = column.isWords ? 1 : -1;
    this.order = { column, sign: this.order.column === column ? -this.order.sign : first };
    for (const [index, heading] of this.headings.entries()) {
      heading.ariaSort = this.columns[index] !== column ? null : this.order.sign > 0 ? "ascending" : "descending";
    }
    this.show(this.items, this.chosen);
  }

  show(items, chosen) {
    Object.assign(this, { items, chosen });
    const keyOf = this.columns[0].value;
    const rows = this.sorted(items).map((item) => {
      const row = this.rows.get(keyOf(item)) ?? this.newRow(keyOf(item));
      for (const [index, column] of this.columns.entries()) {
        const [cell, text] = [row.cells[index], String((column.text ?? column.value)(item))];
        const holder = cell.firstElementChild ?? cell;
        if (holder.textContent !== text) holder.textContent = text;
        column.dress?.(cell, item);
      }
      row.classList.toggle("chosen", keyOf(item) === chosen);
      return [keyOf(item), row];
    });
    this.rows = new Map(rows);
    const isInPlace = rows.length === this.body.rows.length && rows.every(([, row], index) => this.body.rows[index] === row);
    if (isInPlace) return;
    const focused = document.activeElement;
    this.body.replaceChildren(...this.rows.values());
    if (this.body.contains(focused)) focused.focus({ preventScroll: true });
  }

  // What has no value comes last, whichever the direction.
  sorted(items) {
    const { column, sign } = this.order;
    if (!column) return items;
    return items.toSorted((first, second) => {
      const [a, b] = [column.value(first), column.value(second)];
      if (a == null || b == null) return (a == null) - (b == null);
      return sign * (column.isWords ? byName(a, b) : a - b);
    });
  }

  newRow(key) {
    const row = element("tr");
    row.append(...this.columns.map((column) => element("td", "", { className: column.isWords ? "words" : "" })));
    if (this.onChoose) {
      row.cells[0].append(element("button", "", { type: "button" }));
      row.addEventListener("click", () => this.onChoose(key));
    }
    return row;
  }
}
