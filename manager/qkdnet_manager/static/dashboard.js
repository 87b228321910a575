import { SignedOut, hasToken, signIn, takeTokenFromAddress } from "./api.js";
import { ExperimentsView } from "./experiments-view.js";
import { NetworkView } from "./network-view.js";

const REFRESH_MS = 500;
const byId = (id) => document.getElementById(id);
const [outage, signInForm] = [byId("outage"), byId("sign-in")];
let wake = () => {};

const views = {
  network: new NetworkView(byId("network-view"), () => wake()),
  experiments: new ExperimentsView(byId("experiments-view")),
};

function showCurrentView() {
  const current = location.hash === "#experiments" ? "experiments" : "network";
  signInForm.hidden = hasToken();
  for (const name of Object.keys(views)) {
    byId(`${name}-view`).hidden = name !== current || !hasToken();
    document.querySelector(`nav [href="#${name}"]`).ariaCurrent = name === current ? "page" : null;
  }
  return views[current];
}

signInForm.addEventListener("submit", (event) => {
  event.preventDefault();
  signIn(signInForm.elements.token.value);
  signInForm.reset();
  wake();
});
addEventListener("hashchange", () => wake());
addEventListener("resize", () => wake());

for (;;) {
  takeTokenFromAddress();
  const view = showCurrentView();
  try {
    if (hasToken() && !document.hidden) await view.refresh();
    outage.hidden = true;
  } catch (error) {
    outage.hidden = error instanceof SignedOut;
    if (error instanceof SignedOut) signInForm.querySelector(".feedback").textContent = error.message;
  }
  await new Promise((resolve) => {
    wake = resolve;
    setTimeout(resolve, REFRESH_MS);
  });
}
