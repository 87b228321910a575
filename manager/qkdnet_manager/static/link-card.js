// One link's card. Everything that comes from the network is set as text, never as markup.

import { call } from "./api.js";
import { plot } from "./chart.js";
import * as format from "./format.js";

const ROUNDS_PLOTTED = 60;
const ROUNDS_LISTED = 8;

function element(name, text) {
  return Object.assign(document.createElement(name), { textContent: text });
}

export class LinkCard {
  constructor(id, methods) {
    this.path = `links/${encodeURIComponent(id)}`;
    this.root = document.querySelector("#link").content.firstElementChild.cloneNode(true);
    this.rounds = [];
    this.changes = Promise.resolve();
    this.changedAt = 0;

    const settings = this.part("settings");
    settings.elements.auth.append(...methods.map((method) => new Option(method)));
    settings.addEventListener("change", ({ target: { name, value } }) => {
      this.changedAt = Infinity;
      this.changes = this.changes.then(() => this.act(settings, "Switching…", () => this.change(name, value)));
    });
    const exchange = this.part("exchange");
    exchange.addEventListener("submit", (event) => {
      event.preventDefault();
      if (exchange.ariaBusy === "true") return;
      this.act(exchange, "Running…", () => this.exchange(exchange.elements.bits.valueAsNumber));
    });
  }

  part(name) {
    return this.root.querySelector(`[data-part="${name}"]`);
  }

  async act(form, meanwhile, action) {
    const feedback = form.querySelector(".feedback");
    form.ariaBusy = "true";
    feedback.classList.remove("failed");
    feedback.textContent = meanwhile;
    try {
      feedback.textContent = await action();
    } catch (error) {
      feedback.classList.add("failed");
      feedback.textContent = error.message;
    }
    form.ariaBusy = "false";
  }

  async change(name, value) {
    try {
      const link = await call("PATCH", this.path, { [name]: value });
      return `New rounds use ${link.auth}, ${link.auth_schedule}.`;
    } finally {
      this.changedAt = performance.now();
    }
  }

  async exchange(bits) {
    const round = await call("POST", `${this.path}/exchanges`, { bits });
    if (round.outcome !== "key") throw new Error(`No key: ${round.reason}.`);
    const time = format.duration(round.wall_seconds);
    const made = `Made ${format.count(round.secret_bits)} secret bits in ${time} with ${round.auth}.`;
    return round.stored_bits < bits ? `${made} The pool is full and kept ${format.count(round.stored_bits)}.` : made;
  }

  async show(link, askedAt) {
    // An answer from before the user's last change must not put the old choice back.
    if (askedAt > this.changedAt) {
      for (const select of this.part("settings").elements) {
        if (select.value !== link[select.name]) select.value = link[select.name];
      }
    }
    this.showState(link);
    this.showFigures(link);
    if (link.rounds !== this.rounds.at(-1)?.number) {
      this.rounds = (await call("GET", `${this.path}/rounds?limit=${ROUNDS_PLOTTED}`)).reverse();
      this.part("rounds").replaceChildren(...this.rounds.slice(-ROUNDS_LISTED).reverse().map(row));
    }
    const completed = this.rounds.filter((round) => round.outcome !== "aborted");
    const rates = completed.map((round) => [round.number, round.secret_bits / round.wall_seconds]);
    const errors = completed.filter((round) => round.qber != null).map((round) => [round.number, round.qber]);
    plot(this.part("rate-chart"), rates, format.rate, 100);
    plot(this.part("qber-chart"), errors, format.roundPercent, 0.02);
  }

  showState(link) {
    const summary = [`${link.length_km} km`, link.protocol, `${link.backend} back end`, `pace ${link.pace}`];
    if (link.eve) summary.push(`${link.eve.attack} on ${format.roundPercent(link.eve.fraction)} of pulses`);
    if (link.fault !== "none") summary.push(`fault: ${link.fault}`);
    this.part("title").textContent = link.between.join(" → ");
    this.part("summary").textContent = summary.join(" · ");
    this.part("state").textContent = link.state;
    this.part("reason").textContent = `${link.reason}.`;
    this.part("reason").hidden = !link.reason;
    this.part("state").dataset.tone = this.part("reason").dataset.tone = link.state;

    const progress = link.progress;
    this.part("progress").value = progress ? progress.clicks / progress.clicks_needed : 0;
    let stage = progress ? "Distilling the key" : "No round is running";
    if (progress?.stage === "transmit") {
      stage = "Collecting clicks";
      if (progress.seconds_left >= 2) stage += `, ${format.duration(Math.round(progress.seconds_left))} left`;
    }
    this.part("stage").textContent = stage;
  }

  showFigures(link) {
    this.part("rate").textContent = format.rate(link.key_rate_bps);
    this.part("qber").textContent = format.percent(link.qber);
    const stock = link.between.map((node) => {
      const pool = link.pools[node];
      const level = pool && `${format.bits(pool.available_bits)} of ${format.bits(pool.capacity_bits)}`;
      return [`Ready to issue at ${node}`, level ?? format.bits(null)];
    });
    stock.push(["Secret key made in all", format.bits(link.secret_bits)]);
    this.part("stock").replaceChildren(...stock.flatMap(([name, value]) => [element("dt", name), element("dd", value)]));
  }
}

function row(round) {
  const cells = [round.number, round.outcome, round.auth].map((text) => element("td", text));
  cells[1].dataset.tone = round.outcome;
  const figures = [
    format.count(round.sifted_bits),
    format.percent(round.qber),
    format.count(round.leaked_bits),
    format.count(round.secret_bits),
  ].map((text) => element("td", text));
  const reason = Object.assign(element("td", round.reason), { colSpan: figures.length });
  const times = [round.stage_seconds.authenticate, round.wall_seconds].map((s) => element("td", format.duration(s)));
  const line = document.createElement("tr");
  line.append(...cells, ...(round.reason ? [reason] : figures), ...times);
  return line;
}
