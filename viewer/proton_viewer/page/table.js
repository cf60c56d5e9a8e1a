// A table that builds only the rows in sight, and the cells that the tree and the kernel list share.

const ROW_HEIGHT = 24;

class VirtualTable {
  constructor(section) {
    this.head = element("div", "head");
    this.body = element("div", "rows");
    this.empty = element("div", "empty");
    this.scroller = element("div", "scroll", this.head, this.body, this.empty);
    this.scroller.tabIndex = 0;
    this.items = [];
    section.append(this.scroller);
    this.scroller.addEventListener("scroll", () => this.paint());
    this.body.addEventListener("click", (event) => {
      const at = Math.floor((event.clientY - this.body.getBoundingClientRect().top) / ROW_HEIGHT);
      if (at in this.items) this.look.click(this.items[at], event);
    });
  }

  // `look` has `head` (cells), `cells(item)`, `chosen(item)`, `click(item, event)` and `empty` (text).
  show(items, look) {
    Object.assign(this, { items, look });
    this.head.replaceChildren(...look.head);
    this.body.style.height = `${items.length * ROW_HEIGHT}px`;
    this.empty.textContent = look.empty;
    this.empty.hidden = items.length > 0;
    this.paint();
  }

  paint() {
    const first = Math.max(0, Math.floor(this.scroller.scrollTop / ROW_HEIGHT) - 4);
    const inSight = this.items.slice(first, first + Math.ceil(this.scroller.clientHeight / ROW_HEIGHT) + 8);
    const rows = inSight.map((item, at) => {
      const row = element("div", this.look.chosen(item) ? "row chosen" : "row", ...this.look.cells(item));
      row.style.top = `${(first + at) * ROW_HEIGHT}px`;
      return row;
    });
    this.body.replaceChildren(...rows);
  }

  reveal(at) {
    if (at < 0) return;
    const { scrollTop, clientHeight } = this.scroller;
    const top = at * ROW_HEIGHT;
    if (top < scrollTop || top + 2 * ROW_HEIGHT + 2 > scrollTop + clientHeight) {
      this.scroller.scrollTop = top - clientHeight / 2;
      this.paint();
    }
  }
}

// A sheet's numeric columns as `{title, className, key(node), cell(node)}`: the chosen metric first.
function fieldsOf(sheet, withOthers = true) {
  const metric = metricOf(sheet);
  const field = (column, side, title) => {
    const values = column[side];
    const signed = side === "values" && column.base !== null;
    column.wide ??= column.style === "plain" && Math.abs(numeric(column.total)) >= 1e9;
    const className = column.wide ? "cell wide" : "cell";
    const trend = (node) => (!signed || !numeric(values[node]) ? "" : numeric(values[node]) > 0 ? " worse" : " better");
    const cell = (node) => element("div", className + trend(node), format(values[node], column.style, signed));
    return { title, className, key: (node) => Math.abs(numeric(values[node])), cell };
  };
  if (metric.base) {
    const ratio = (node) => (100 * numeric(metric.values[node])) / Math.abs(numeric(metric.base[node]));
    const known = (node) => (Number.isFinite(ratio(node)) ? ratio(node) : null);
    const cell = (node) => element("div", "cell", format(known(node), "percent", true));
    const relative = { title: "%", className: "cell", key: (node) => Math.abs(known(node)), cell };
    return [field(metric, "values", "change"), relative, field(metric, "base", "base"), field(metric, "new", "new")];
  }
  const first = field(metric, "values", metric.title);
  const total = numeric(metric.total);
  const part = (node) => (total && metric.values[node] !== null ? numeric(metric.values[node]) / total : null);
  const share = { title: "share", className: "cell share", key: first.key, cell: (node) => shareCell(part(node)) };
  const others = withOthers ? sheet.columns.slice(0, sheet.leading).filter((column) => column !== metric) : [];
  return [first, share, ...others.map((column) => field(column, "values", column.title))];
}

function headOf(fields, nameTitle) {
  return [...fields.map((field) => element("div", field.className, field.title)), element("div", "cell name", nameTitle)];
}

function nameCell(frame, status, ...before) {
  const kind = DEVICE_WORK.has(FRAMES.kinds[frame]) ? FRAMES.kinds[frame] : FRAMES.libraries[frame] ? "dim" : "";
  const cell = element("div", "cell name", ...before, element("span", isMatch(frame) ? `${kind} match` : kind, labelOf(frame)));
  if (status) cell.append(element("span", `status ${status === "added" ? "worse" : "better"}`, status));
  cell.title = FRAMES.names[frame];
  return cell;
}
