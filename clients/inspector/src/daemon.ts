/** The page's one client, and the token from the link that `ctxd ui` prints. */

import { Client } from "ctxd-client/browser";
import { TraceService } from "ctxd-client/v1/trace";

const linkedToken = () => new URLSearchParams(location.hash.slice(1)).get("token");

function takeToken(): string {
  const linked = linkedToken();
  if (linked) {
    // It leaves the address bar, and is kept for reloads and new tabs.
    localStorage.setItem("token", linked);
    const route = new URLSearchParams(location.hash.slice(1));
    route.delete("token");
    history.replaceState(null, "", location.pathname + (route.size ? `#${route.toString()}` : ""));
  }
  return localStorage.getItem("token") ?? "";
}

export const ctx = new Client({ token: takeToken() });
export const tracer = ctx.service(TraceService);

// A new link that is pasted into this tab differs only in its fragment, so it loads nothing.
addEventListener("hashchange", () => {
  if (linkedToken()) location.reload();
});
