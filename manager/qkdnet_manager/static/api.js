// The token travels in a header, never a cookie, so another site cannot make a request with it.

export class SignedOut extends Error {}

export function signIn(token) {
  localStorage.setItem("token", token.trim());
}

export function hasToken() {
  return Boolean(localStorage.getItem("token"));
}

// A fragment reaches no server and no log.
export function takeTokenFromAddress() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    signIn(token);
    history.replaceState(null, "", location.pathname);
  }
}

// A body that is text already goes as it is.
export async function request(method, path, body) {
  const response = await fetch(`/api/${path}`, {
    method,
    headers: { Authorization: `Bearer ${encodeURIComponent(localStorage.getItem("token"))}` },
    body: typeof body === "string" ? body : body && JSON.stringify(body),
  });
  if (response.status === 401) {
    localStorage.removeItem("token");
    throw new SignedOut("That token is not this network's.");
  }
  if (!response.ok) throw new Error((await response.json()).message);
  return response;
}

export async function call(method, path, body) {
  const response = await request(method, path, body);
  return response.status === 204 ? null : response.json();
}
