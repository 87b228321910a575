// Makes the chosen node answer its applications wrongly, and lists the faults that stand.

import { call } from "./api.js";
import { element, onSubmit, partsOf } from "./dom.js";

export class Injection {
  constructor(form) {
    Object.assign(this, { form, parts: partsOf(form) });
    onSubmit(form, "Asking…", (button) => (button.name === "clear" ? this.clear() : this.inject()));
  }

  show(node) {
    const names = node.saes.map(({ name }) => name);
    const subject = JSON.stringify([node.name, names]);
    if (subject !== this.subject) {
      this.form.elements.sae.replaceChildren(new Option("any", ""), ...names.map((name) => new Option(name, name)));
      this.form.querySelector(".feedback").textContent = "";
    }
    Object.assign(this, { subject, path: `nodes/${encodeURIComponent(node.name)}/faults` });
    this.form.hidden = !names.length;
    this.parts.clear.disabled = !node.faults.length;
    this.parts.standing.replaceChildren(...node.faults.map(({ text, injected }) => element("li", `Injecting ${text}. So far: ${injected}.`)));
  }

  async inject() {
    const order = Object.fromEntries([...new FormData(this.form)].filter(([, value]) => value));
    if (!order.answer && !Number(order.delay_ms)) throw new Error("Give a delay, or choose an answer.");
    await call("POST", this.path, order);
  }

  async clear() {
    await call("DELETE", this.path);
  }
}
