// Shows the content that airloom/report/content.py makes. Strings enter the page as text nodes only.

const main = document.querySelector("main");
const figures = new Map(); // by name, kept across a live page's updates

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), className ? { className } : {});
  node.append(...children.filter(Boolean));
  return node;
}

const button = (text, onclick) => Object.assign(element("button", "", text), { onclick });
const row = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));

async function loadVega() {
  const bytes = Uint8Array.from(atob(document.getElementById("vega").text), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  document.head.append(element("script", "", await new Response(stream).text()));
}

class Figure {
  constructor(name) {
    this.name = name;
    this.holder = element("div");
    const save = element("div", "save", ...["svg", "png"].map((kind) => button(kind.toUpperCase(), () => this.save(kind))));
    this.node = element("figure", "card", this.holder, save);
    this.node.dataset.chart = name;
  }

  async save(kind) {
    const href = await this.view.toImageURL(kind, kind === "png" ? 3 : 1);
    Object.assign(element("a"), { href, download: `${this.name}.${kind}` }).click();
  }

  // The chart is drawn off the page and swapped in, so that a live page does not flicker.
  async draw(spec) {
    const text = JSON.stringify(spec);
    if (text === this.text) return;
    this.text = text;
    const frame = spec.params?.find((param) => param.bind);
    if (frame) {
      this.fitSlider(frame.bind.max);
      frame.value = this.slider.valueAsNumber;
      delete frame.bind;
    }
    const holder = element("div");
    const { view } = await vegaEmbed(holder, spec, { mode: "vega-lite", renderer: "svg", actions: false });
    this.view?.finalize();
    this.holder.replaceWith(holder);
    Object.assign(this, { holder, view });
  }

  // A slider at its end stays there as a live run adds rounds.
  fitSlider(max) {
    if (!this.slider) {
      this.slider = Object.assign(element("input"), { type: "range", max, value: max, ariaLabel: "Time" });
      this.slider.oninput = () => this.view.signal("frame", this.slider.valueAsNumber).runAsync();
      this.player = button("Play", () => (this.timer ? this.pause() : this.play()));
      this.node.append(element("div", "player", this.player, this.slider));
    }
    const atEnd = this.slider.value === this.slider.max;
    this.slider.max = max;
    if (atEnd) this.slider.value = max;
  }

  play() {
    const { slider } = this;
    this.player.textContent = "Pause";
    this.timer = setInterval(() => {
      slider.value = (slider.valueAsNumber + 1) % (Number(slider.max) + 1);
      slider.oninput();
      if (slider.value === slider.max) this.pause();
    }, 140);
  }

  pause() {
    this.timer = clearInterval(this.timer);
    this.player.textContent = "Play";
  }
}

function heading({ title, status, facts = [], lead, alert, tiles = [], table }) {
  const badge = status && element("span", `status ${status}`, status);
  const tile = ({ label, value, detail, good }) =>
    element(
      "div",
      `card tile ${good === null ? "" : good ? "good" : "bad"}`,
      element("div", "label", label),
      element("div", "value", value),
      element("div", "detail", detail),
    );
  const run = ([name, ...cells], place) => {
    const swatch = element("span", "swatch");
    swatch.style.background = table.colours[place];
    return row("td", [element("span", "", swatch, name), ...cells]);
  };
  return [
    element("div", "brand", "Airloom"),
    element("div", "name", element("h1", "", title), badge, element("span", "facts", facts.join(" · "))),
    lead && element("p", "lead", lead),
    alert && element("div", "card alert", alert),
    tiles.length && element("div", "tiles", ...tiles.map(tile)),
    table && element("div", "card scroll", element("table", "", row("th", table.head), ...table.rows.map(run))),
  ];
}

function closing({ details, notes = [], lists = [] }) {
  const list = ({ title, rows }) =>
    rows.length &&
    element("div", "", element("h2", "", title), element("div", "card", element("table", "", ...rows.map((cells) => row("td", cells)))));
  return [
    details && element("h2", "", details.title),
    details && element("div", "card scroll", element("table", "", row("th", details.head), ...details.rows.map((cells) => row("td", cells)))),
    notes.length && element("h2", "", "Faults and notes"),
    notes.length && element("ul", "card", ...notes.map((note) => element("li", "", note))),
    element("div", "lists", ...lists.map(list)),
  ];
}

function section({ title, charts }) {
  const cards = charts.map(({ name, spec }) => {
    if (!figures.has(name)) figures.set(name, new Figure(name));
    const { node } = figures.get(name);
    node.style.setProperty("--span", spec.width < 340 ? 3 : spec.width < 450 ? 4 : spec.width < 800 ? 6 : 12);
    return node;
  });
  return element("section", "", element("h2", "", title), element("div", "charts", ...cards));
}

const [top, middle, bottom] = ["header", "div", "footer"].map((tag) => element(tag));
main.replaceChildren(top, middle, bottom);
const vegaLoaded = loadVega();
let layout;

async function show(content) {
  const { sections = [] } = content;
  document.title = `${content.title} · Airloom`;
  top.replaceChildren(...heading(content).filter(Boolean));
  bottom.replaceChildren(...closing(content).filter(Boolean));
  const charts = sections.flatMap((part) => part.charts);
  const wanted = charts.map(({ name, spec }) => name + spec.width).join();
  if (wanted !== layout) middle.replaceChildren(...sections.map(section));
  layout = wanted;
  await vegaLoaded;
  for (const { name, spec } of charts) {
    await figures.get(name).draw(spec).catch(reportError);
    if (!document.hidden) await new Promise(setTimeout); // let the browser paint
  }
  main.dataset.drawn = content.status ?? "";
}

// Only the newest state is drawn, however slow the browser.
function follow() {
  const events = new EventSource("events");
  let newest, drawing = Promise.resolve();
  const offer = (content) => {
    newest = content;
    drawing = drawing.then(() => content === newest && show(content));
  };
  events.onmessage = ({ data }) => {
    offer(JSON.parse(data));
    if (newest.final) events.close();
  };
  events.onerror = () =>
    offer({ title: "Dashboard", ...newest, status: "disconnected", alert: "The run no longer answers. `airloom report DIR` shows what it recorded." });
}

const content = JSON.parse(document.getElementById("content").text);
if (content) show(content);
else follow();
