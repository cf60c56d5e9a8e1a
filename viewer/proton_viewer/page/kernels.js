// The sortable kernel table, and the call paths of the selected kernel.

class KernelView {
  constructor(section) {
    this.table = new VirtualTable(section);
    this.sort = { title: null, sign: -1 };
  }

  draw() {
    const sheet = mode().kernels;
    const fields = fieldsOf(sheet);
    const sorted = fields.find((field) => field.title === this.sort.title) ?? fields[0];
    const rows = [...sheet.frames.keys()].filter((node) => node && (!state.search || isMatch(sheet.frames[node])));
    rows.sort((a, b) => this.sort.sign * (sorted.key(a) - sorted.key(b)));
    const head = headOf(fields, DATA.listsKernels ? "kernel" : "scope");
    fields.forEach((field, at) => {
      head[at].classList.add("sortable");
      if (field === sorted) head[at].prepend(this.sort.sign < 0 ? "▾" : "▴");
      head[at].onclick = () => {
        this.sort = { title: field.title, sign: field === sorted ? -this.sort.sign : -1 };
        this.draw();
      };
    });
    this.table.show(rows, {
      head,
      empty: state.search ? "No kernel matches the search." : "This profile has no kernels.",
      chosen: (node) => sheet.frames[node] === selectedFrame(),
      cells: (node) => [...fields.map((field) => field.cell(node)), nameCell(sheet.frames[node], sheet.statuses?.[node])],
      click: (node) => update({ node: nodesOfFrame(sheet.frames[node])[0] ?? -1 }),
    });
    if (this.revealed !== state.node) this.table.reveal(rows.findIndex((node) => sheet.frames[node] === selectedFrame()));
    this.revealed = state.node;
  }
}

class CallerView {
  constructor(section) {
    this.table = new VirtualTable(section);
  }

  draw() {
    const { sheet, pathTo } = outline();
    const fields = fieldsOf(sheet, false);
    const callers = (node) => pathTo(node).slice(1, -1).reverse().map((above) => labelOf(sheet.frames[above]));
    this.table.show(state.node > 0 ? nodesOfFrame(selectedFrame()) : [], {
      head: headOf(fields, "called from, innermost first"),
      empty: "Select a kernel to see the paths that launch it.",
      chosen: () => false,
      cells: (node) => {
        const name = element("div", "cell name", callers(node).join("  ‹  ") || "(no scope)");
        name.title = callers(node).join("\n");
        return [...fields.map((field) => field.cell(node)), name];
      },
      click: (node) => update({ view: "tree", node, zoom: 0 }),
    });
  }
}
