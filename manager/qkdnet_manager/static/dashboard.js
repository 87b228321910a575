import { SignedOut, call, hasToken, signIn, takeTokenFromAddress } from "./api.js";
import { LinkCard } from "./link-card.js";

const REFRESH_MS = 500;
const [outage, signInForm, list] = ["#outage", "#sign-in", "#links"].map((id) => document.querySelector(id));
const cards = new Map();
let methods;

async function refresh() {
  methods ??= await call("GET", "methods");
  const askedAt = performance.now();
  const links = await call("GET", "links");
  for (const [id, card] of cards) {
    if (links.every((link) => link.id !== id) && cards.delete(id)) card.root.remove();
  }
  for (const link of links) {
    if (!cards.has(link.id)) {
      cards.set(link.id, new LinkCard(link.id, methods));
      list.append(cards.get(link.id).root);
    }
    await cards.get(link.id).show(link, askedAt);
  }
}

signInForm.addEventListener("submit", (event) => {
  event.preventDefault();
  signIn(signInForm.elements.token.value);
  signInForm.reset();
});

outage.textContent = "The manager does not answer, so these figures are old. Links keep running without it.";
for (;;) {
  takeTokenFromAddress();
  try {
    if (hasToken() && !document.hidden) await refresh();
    outage.hidden = true;
  } catch (error) {
    outage.hidden = error instanceof SignedOut;
    if (error instanceof SignedOut) signInForm.querySelector(".feedback").textContent = error.message;
  }
  signInForm.hidden = hasToken();
  list.hidden = !hasToken();
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
}
