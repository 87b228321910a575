// Everything that comes from the network is set as text, never as markup.

export function element(name, text = "", properties = {}) {
  return Object.assign(document.createElement(name), { textContent: text }, properties);
}

export function shape(name, attributes, text = "") {
  const drawn = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) drawn.setAttribute(key, value);
  drawn.textContent = text;
  return drawn;
}

export function fromTemplate(id) {
  return document.getElementById(id).content.firstElementChild.cloneNode(true);
}

// An object of the elements under `root` that have a data-part attribute.
export function partsOf(root) {
  return Object.fromEntries([...root.querySelectorAll("[data-part]")].map((part) => [part.dataset.part, part]));
}

// Runs an action, and puts what it returns, or its error, in the form's feedback line.
export async function act(form, meanwhile, action) {
  const feedback = form.querySelector(".feedback");
  form.ariaBusy = "true";
  if (meanwhile) {
    feedback.classList.remove("failed");
    feedback.textContent = meanwhile;
  }
  try {
    feedback.textContent = (await action()) ?? "";
    feedback.classList.remove("failed");
  } catch (error) {
    feedback.classList.add("failed");
    feedback.textContent = error.message;
  }
  form.ariaBusy = "false";
}

export function onSubmit(form, meanwhile, action) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (form.ariaBusy !== "true") act(form, meanwhile, () => action(event.submitter));
  });
}
