// The roofline plot, on two logarithmic axes, above a table of every node that declares flops or bytes.

class RooflineView {
  constructor(section) {
    this.plot = shape("svg", { role: "img", "aria-label": "Roofline plot" });
    section.append(this.plot);
    this.table = new VirtualTable(section);
  }

  draw() {
    const { points, leftOut } = DATA.roofline;
    this.drawPlot(points.filter((point) => point.intensity && point.flopRate));
    const fields = [
      ["time", (point) => duration(point.time)],
      ["FLOP/s", (point) => withPrefix(point.flopRate, "")],
      ["bytes/s", (point) => withPrefix(point.byteRate, "")],
      ["FLOP/byte", (point) => format(point.intensity, "rate")],
      ["util", (point) => format(point.util, "fraction")],
      ["bound", (point) => format(point.bound)],
    ];
    const title = leftOut ? `name (${counted(leftOut, "lighter node")} left out)` : "name";
    this.table.show(points.filter((point) => !state.search || isMatch(point.frame)), {
      head: headOf(fields.map(([name]) => ({ title: name, className: "cell" })), title),
      empty: "No name matches the search.",
      chosen: (point) => RooflineView.isChosen(point),
      cells: (point) => [...fields.map(([, text]) => element("div", "cell", text(point))), nameCell(point.frame)],
      click: (point) => RooflineView.choose(point),
    });
  }

  static isChosen(point) {
    return state.diff ? point.frame === selectedFrame() : point.node === state.node;
  }

  static choose(point) {
    update({ node: state.diff ? nodesOfFrame(point.frame)[0] ?? -1 : point.node });
  }

  drawPlot(points) {
    const { roofs } = DATA.roofline;
    const { width, height } = this.plot.getBoundingClientRect();
    if (!points.length) {
      this.plot.replaceChildren(shape("text", { x: 20, y: 30 }, "A point needs both flops and bytes, and no node has both."));
      return;
    }
    const [left, right, top, bottom] = [92, width - 24, 22, height - 40];
    const ridges = roofs.filter((roof) => roof.byteRate).map((roof) => roof.flopRate / roof.byteRate);
    const x = logScale([...points.map((point) => point.intensity), ...ridges], left, right);
    const y = logScale([...points, ...roofs].map((each) => each.flopRate), bottom, top);
    const parts = [shape("text", { x: (left + right) / 2, y: height - 6, "text-anchor": "middle" }, "FLOP per byte")];
    for (const tick of x.ticks) {
      parts.push(shape("line", { class: "gridline", x1: x(tick), x2: x(tick), y1: top, y2: bottom }));
      parts.push(shape("text", { x: x(tick), y: bottom + 15, "text-anchor": "middle" }, String(Number(tick.toPrecision(1)))));
    }
    for (const tick of y.ticks) {
      parts.push(shape("line", { class: "gridline", x1: left, x2: right, y1: y(tick), y2: y(tick) }));
      parts.push(shape("text", { x: left - 6, y: y(tick) + 4, "text-anchor": "end" }, withPrefix(tick, "FLOP/s")));
    }
    roofs.forEach(({ label, flopRate, byteRate }, at) => {
      const start = byteRate ? Math.max(x.ticks[0], y.ticks[0] / byteRate) : x.ticks[0];
      const slope = byteRate ? `${x(start)},${y(start * byteRate)} ${x(flopRate / byteRate)}` : left;
      const stroke = { class: "roof", "stroke-dasharray": ["none", "8 4", "2 3", "12 3 2 3"][at % 4] };
      parts.push(shape("polyline", { ...stroke, points: `${slope},${y(flopRate)} ${right},${y(flopRate)}` }));
      const text = `${label}: ${withPrefix(flopRate, "FLOP/s")}${byteRate ? `, ${withPrefix(byteRate, "B/s")}` : ""}`;
      const row = top + 14 + 16 * at; // the legend, in the corner above the slope, where no point can be
      parts.push(shape("line", { ...stroke, x1: left + 8, x2: left + 40, y1: row - 4, y2: row - 4 }));
      parts.push(shape("text", { x: left + 48, y: row }, text));
    });
    for (const point of points) {
      const faded = state.search && !isMatch(point.frame) ? " faded" : "";
      const circle = shape("circle", {
        class: `point${faded}${RooflineView.isChosen(point) ? " chosen" : ""}`,
        cx: x(point.intensity),
        cy: y(point.flopRate),
        r: 4 + 7 * Math.sqrt(point.time / points[0].time || 0),
        fill: colourOf(point.frame, isDark()).replace(/\d+%\)$/, "55%)"),
      });
      const rates = `${duration(point.time)} · ${withPrefix(point.flopRate, "FLOP/s")}`;
      const bound = point.bound ? ` · ${format(point.util, "fraction")} of the ${point.bound} peak` : "";
      circle.onmousemove = (event) => showTip(event, element("code", "", labelOf(point.frame)), rates + bound);
      circle.onmouseleave = hideTip;
      circle.onclick = () => RooflineView.choose(point);
      parts.push(circle);
    }
    this.plot.replaceChildren(...parts);
  }
}

// Maps the whole powers of ten around the values onto pixels. Its `ticks` are those powers.
function logScale(values, from, to) {
  const low = Math.floor(Math.log10(Math.min(...values)) - 0.3);
  const high = Math.ceil(Math.log10(Math.max(...values)) + 0.1);
  const scale = (value) => from + ((Math.log10(value) - low) / (high - low)) * (to - from);
  scale.ticks = Array.from({ length: high - low + 1 }, (_, step) => 10 ** (low + step));
  return scale;
}
