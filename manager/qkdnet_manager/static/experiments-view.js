// Starts, watches, cancels, compares and downloads experiments.

import { call, request } from "./api.js";
import { act, element, fromTemplate, onSubmit, partsOf } from "./dom.js";
import * as format from "./format.js";

const OWN = "";

export class ExperimentsView {
  constructor(root) {
    this.parts = partsOf(root);
    this.rows = new Map();
    const { start, history } = this.parts;
    start.elements.name.addEventListener("change", () => this.describeChoice());
    onSubmit(start, "Starting…", () => this.start());
    onSubmit(history, "Working…", (button) => this[button.name](button.closest("li")?.dataset.id, button.value));
    this.parts.save.addEventListener("click", () => save(this.shown.page, this.shown.name));
  }

  async refresh() {
    const fields = this.parts.start.elements;
    if (!this.builtIn) {
      const [builtIn, links] = [await call("GET", "experiments/built-in"), await call("GET", "links")];
      this.builtIn = builtIn;
      fields.name.append(...builtIn.map(({ name, title }) => new Option(`${name}: ${title}`, name)), new Option("Your own sweep", OWN));
      fields.name.value = "pq-auth";
      fields.link.append(...links.map(({ id }) => new Option(id)));
      this.describeChoice();
    }
    const runs = await call("GET", "experiments");
    for (const [id, row] of this.rows) {
      if (runs.every((run) => run.id !== id) && this.rows.delete(id)) row.remove();
    }
    // Rows change in place, so that ticks and the keyboard's focus stay where they are.
    for (const run of runs.toReversed()) {
      if (!this.rows.has(run.id)) {
        this.rows.set(run.id, fromTemplate("run"));
        this.parts.runs.prepend(this.rows.get(run.id));
      }
      showRun(this.rows.get(run.id), run);
      if (run.id === this.awaited && run.state !== "running") {
        this.awaited = null;
        if (run.done) act(this.parts.history, "Drawing the report…", () => this.report(run.id));
      }
    }
    this.parts.empty.hidden = runs.length > 0;
    this.parts.history.elements.compare.hidden = runs.length < 2;
  }

  describeChoice() {
    const chosen = this.builtIn.find(({ name }) => name === this.parts.start.elements.name.value);
    this.parts.description.textContent = chosen?.description ?? "Sweep any link settings. What you leave out stays as the link has it now.";
    this.parts.editor.hidden = Boolean(chosen);
  }

  async start() {
    const { name, definition, link, quick } = this.parts.start.elements;
    const experiment = name.value === OWN ? { definition: definition.value } : { name: name.value };
    this.awaited = (await call("POST", "experiments", { ...experiment, link: link.value, quick: quick.checked })).id;
  }

  async cancel(id) {
    await call("POST", `experiments/${id}/cancel`);
  }

  async remove(id) {
    if (confirm("Delete this run and its results?")) await request("DELETE", `experiments/${id}`);
  }

  async download(id, file) {
    save(await (await request("GET", `experiments/${id}/${file}`)).blob(), `${id}-${file}`);
  }

  report(id) {
    return this.display(`experiments/${id}/report.html`, `${id}-report.html`);
  }

  compare() {
    const ids = [...this.rows].filter(([, row]) => row.querySelector("input").checked).map(([id]) => id);
    if (ids.length < 2 || ids.length > 6) throw new Error("Tick two to six runs to compare.");
    return this.display(`experiments/comparison.html?${ids.map((id) => `run=${id}`).join("&")}`, "comparison.html");
  }

  async display(path, name) {
    const page = await (await request("GET", path)).blob();
    this.shown = { page, name };
    this.parts.frame.srcdoc = await page.text();
    this.parts.viewer.hidden = false;
    this.parts.viewer.scrollIntoView({ block: "nearest" });
  }
}

function showRun(row, run) {
  const { title, facts, state, progress, message, cancel, remove } = partsOf(row);
  const running = run.state === "running";
  const started = new Date(1000 * run.started_at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const took = format.duration(Math.max(1, Math.round((run.finished_at ?? Date.now() / 1000) - run.started_at)));
  row.dataset.id = run.id;
  title.textContent = run.title;
  facts.textContent = [started, run.link, run.quick && "quick", (running || run.finished_at) && took].filter(Boolean).join(" · ");
  state.textContent = running ? `${Math.floor((100 * run.done) / run.total)}%` : run.state;
  state.dataset.tone = run.state;
  Object.assign(progress, { max: run.total, value: run.done, hidden: !running });
  Object.assign(message, { textContent: `${run.message}.`, hidden: !run.message });
  [cancel.hidden, remove.hidden] = [!running, running];
}

function save(blob, name) {
  const link = element("a", "", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
