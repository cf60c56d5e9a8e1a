// Source lines beside their PC samples and stall reasons.

class SourceView {
  constructor(section) {
    this.scroller = element("div", "scroll");
    section.append(this.scroller);
  }

  draw() {
    const { kernels, samples, leftOut } = DATA.source;
    const text = state.search.toLowerCase();
    const hit = (words) => Boolean(text && words?.toLowerCase().includes(text));
    const wanted = ({ frame, files }) =>
      !text || isMatch(frame) || files.some((file) => hit(file.path) || file.lines.some((line) => hit(line.text)));
    const parts = [];
    let chosen = null;
    for (const kernel of kernels.filter(wanted)) {
      const amount = `  ${counted(kernel.samples, "sample")}, ${percent((100 * kernel.samples) / samples)}`;
      const heading = element("h2", "kernel", labelOf(kernel.frame), element("span", "dim", amount));
      if (FRAMES.names[kernel.frame] === FRAMES.names[selectedFrame()]) chosen = heading;
      parts.push(heading, ...kernel.files.map((file) => SourceView.listing(file, kernel.samples, hit)));
    }
    if (!parts.length) parts.push(element("div", "empty", "No kernel, file or line matches the search."));
    if (leftOut) parts.push(element("div", "empty", `${counted(leftOut, "colder kernel")} left out; see proton-py source.`));
    this.scroller.replaceChildren(...parts);
    if (chosen) this.scroller.scrollTop = chosen.offsetTop - this.scroller.offsetTop;
  }

  static listing({ path, lines }, total, hit) {
    const table = element("table", "", element("caption", "", path));
    lines.forEach(({ line, text, samples, stalls }, at) => {
      const reasons = stalls.map(([reason, count]) => `${reason} ${fixed((100 * count) / samples, 0)}%`);
      const stalled = element("td", "stalls dim", reasons.slice(0, 3).join(", "));
      stalled.title = reasons.join("\n");
      const code = element("td", `code${hit(text) ? " match" : samples ? "" : " dim"}`, text ?? "");
      const cells = [element("td", "cell", samples || ""), shareCell(samples ? samples / total : null, "td"), stalled];
      const gap = at && line > lines[at - 1].line + 1 ? "gap" : "";
      table.append(element("tr", gap, ...cells, element("td", "number", line || ""), code));
    });
    return table;
  }
}
