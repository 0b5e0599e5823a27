/** Where the user is. It lives in the URL's fragment, so that a reload and Back both work. */

import { useEffect, useState } from "preact/hooks";

export interface Route {
  conversation?: string;
  tab?: string;
  turn?: string;
  page?: string;
}

export function href(route: Route): string {
  return `#${new URLSearchParams({ ...route }).toString()}`;
}

export function go(route: Route): void {
  location.hash = href(route);
}

export function useRoute(): Route {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const changed = () => setHash(location.hash);
    addEventListener("hashchange", changed);
    changed();
    return () => removeEventListener("hashchange", changed);
  }, []);
  return Object.fromEntries(new URLSearchParams(hash.slice(1)));
}
