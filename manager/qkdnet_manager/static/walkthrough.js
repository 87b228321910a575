// A demonstration round, one qubit at a time.

import { call } from "./api.js";
import { drawCircuit } from "./circuit.js";
import { element, onSubmit, partsOf } from "./dom.js";

const isWrong = (qubit) => qubit.use !== "dropped" && qubit.outcome != null && qubit.outcome !== qubit.bit;
const ROWS = {
  Qubit: (_, index) => index + 1,
  "Sender's bit": (qubit) => qubit.bit,
  "Her basis": (qubit) => qubit.basis,
  "Eve's basis": (qubit) => qubit.eve_basis,
  "Eve reads": (qubit) => qubit.eve_outcome,
  "Receiver's basis": (qubit) => qubit.receiver_basis,
  "His bit": (qubit) => qubit.outcome ?? "?",
  Kept: (qubit) => (qubit.use === "dropped" ? "no" : qubit.use),
};

function story(qubit, index) {
  const eve = qubit.eve_basis == null ? "" : ` Eve measures in ${qubit.eve_basis} and reads ${qubit.eve_outcome}.`;
  const result = qubit.outcome == null ? "can conclude nothing" : `gets ${qubit.outcome}`;
  const fate = { key: "It goes into the key", test: "It is disclosed as a test", dropped: "It is dropped" }[qubit.use];
  return `Qubit ${index + 1}: the sender has ${qubit.bit}, in ${qubit.basis}.${eve} The receiver measures in ${qubit.receiver_basis} and ${result}. ${fate}${isWrong(qubit) ? ", and the two differ" : ""}.`;
}

export class Walkthrough {
  constructor(form, path) {
    Object.assign(this, { form, path, parts: partsOf(form) });
    form.elements.next.type = "button";
    form.elements.next.addEventListener("click", () => this.choose((this.index + 1) % this.round.qubits.length));
    onSubmit(form, "Running the circuits…", () => this.run());
  }

  async run() {
    this.round = await call("POST", `${this.path}/walkthrough`);
    this.parts.qubits.replaceChildren(
      ...Object.entries(ROWS).map(([name, value]) => {
        const row = element("tr");
        row.append(element("th", name, { scope: "row" }));
        for (const [index, qubit] of this.round.qubits.entries()) {
          const className = `${qubit.use}${isWrong(qubit) && name === "His bit" ? " wrong" : ""}`;
          row.append(element("td", value(qubit, index) ?? "", { className, onclick: () => this.choose(index) }));
        }
        return row;
      }),
    );
    this.parts.walk.hidden = this.form.elements.next.hidden = false;
    this.choose(0);
    return ["θ and φ give the axis of the sender (a), Eve (e) and the receiver (b). Lost photons are left out.", ...this.round.remarks].join(" ");
  }

  choose(index) {
    const qubit = this.round.qubits[(this.index = index)];
    const circuit = this.round.circuits[qubit.eve_basis == null ? "passed" : "attacked"];
    drawCircuit(this.parts.circuit, circuit, [qubit.bit, qubit.eve_outcome, qubit.detector]);
    this.parts.story.textContent = story(qubit, index);
    for (const row of this.parts.qubits.rows) {
      for (const cell of row.cells) cell.classList.toggle("chosen", cell.cellIndex === index + 1);
    }
  }
}
