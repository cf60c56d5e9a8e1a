// The flame graph, heaviest on the left. Only boxes that are at least a pixel wide are visited.

const BOX_HEIGHT = 20;

class FlameView {
  constructor(section) {
    this.canvas = element("canvas");
    this.spacer = element("div", "", this.canvas);
    this.empty = element("div", "empty");
    this.scroller = element("div", "scroll", this.spacer, this.empty);
    this.boxes = [];
    section.append(this.scroller);
    this.scroller.addEventListener("scroll", () => this.paint());
    this.canvas.addEventListener("mouseleave", hideTip);
    this.canvas.addEventListener("mousemove", (event) => {
      const box = this.boxAt(event);
      if (box) showTip(event, element("code", "", labelOf(outline().sheet.frames[box.node])), describe(box.node));
      else hideTip();
    });
    this.canvas.addEventListener("click", (event) => {
      const box = this.boxAt(event);
      if (box) update({ zoom: box.node, node: box.node });
    });
  }

  boxAt({ offsetX: x, offsetY: y }) {
    const depth = Math.floor((y + this.scroller.scrollTop) / BOX_HEIGHT);
    return this.boxes.find((box) => box.depth === depth && box.x <= x && x < box.x + box.width);
  }

  draw() {
    const { weights, children, pathTo, column } = outline();
    const full = this.scroller.clientWidth;
    const scale = full / weights[state.zoom];
    const path = weights[state.zoom] ? pathTo(state.zoom) : [];
    this.boxes = path.map((node, depth) => ({ node, depth, x: 0, width: full, above: node !== state.zoom }));
    let deepest = path.length;
    for (const stack = this.boxes.slice(-1); stack.length; ) {
      const parent = stack.pop();
      let x = parent.x;
      for (const node of children[parent.node] ?? []) {
        const box = { node, depth: parent.depth + 1, x, width: weights[node] * scale };
        if (box.width < 1) break;
        x += box.width;
        deepest = Math.max(deepest, box.depth + 1);
        this.boxes.push(box);
        stack.push(box);
      }
    }
    this.spacer.style.height = `${deepest * BOX_HEIGHT}px`;
    this.spacer.hidden = !path.length;
    this.empty.hidden = path.length > 0;
    this.empty.textContent = state.diff ? `No change in ${column.title} here.` : `No ${column.title} here.`;
    if (this.zoom !== state.zoom) {
      const trunk = state.zoom ? path.length : this.boxes.filter((box) => box.width > 0.999 * full).length;
      this.canvas.style.height = "0"; // or its old height would decide how far the graph can scroll
      this.scroller.scrollTop = (trunk - 2) * BOX_HEIGHT;
    }
    this.zoom = state.zoom;
    if (this.scroller.clientWidth < full) this.draw(); // a scroll bar has appeared
    else this.paint();
  }

  paint() {
    const { sheet, column, weights } = outline();
    const { clientWidth: width, scrollTop } = this.scroller;
    const height = Math.min(this.scroller.clientHeight, this.spacer.offsetHeight);
    Object.assign(this.canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    this.canvas.style.height = `${height}px`;
    const pen = this.canvas.getContext("2d");
    const style = getComputedStyle(document.body);
    const found = matches();
    const dark = isDark();
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${style.getPropertyValue("--mono")}`;
    pen.textBaseline = "middle";
    const letter = pen.measureText("m").width;
    for (const box of this.boxes) {
      const y = box.depth * BOX_HEIGHT - scrollTop;
      if (y < -BOX_HEIGHT || y > height) continue;
      const frame = sheet.frames[box.node];
      const net = numeric(column.values[box.node]) / weights[box.node];
      pen.globalAlpha = found && !isMatch(frame) ? 0.25 : box.above ? 0.55 : 1;
      pen.fillStyle = state.diff ? `hsl(${net > 0 ? 14 : 203} ${85 * Math.abs(net)}% ${dark ? 34 : 78}%)` : colourOf(frame, dark);
      pen.fillRect(box.x, y, box.width - (box.width > 3 ? 1 : 0), BOX_HEIGHT - 1);
      if (frame === selectedFrame()) {
        pen.strokeStyle = style.color;
        pen.strokeRect(box.x + 0.5, y + 0.5, Math.max(box.width - 2, 1), BOX_HEIGHT - 2);
      }
      const room = Math.floor((box.width - 8) / letter);
      if (room < 3) continue;
      const amount = format(column.values[box.node], column.style, state.diff);
      const label = labelOf(frame);
      const text = state.diff ? `${amount} ${label}` : label.length + amount.length + 2 <= room ? `${label}  ${amount}` : label;
      pen.globalAlpha = Math.max(pen.globalAlpha, 0.55);
      pen.fillStyle = style.color;
      pen.fillText(text.length > room ? `${text.slice(0, room - 1)}…` : text, box.x + 4, y + BOX_HEIGHT / 2, box.width - 8);
    }
  }
}
