// A user at a browser, who signs in at `issuer.ts` and consents.

const MAX_PAGES = 20;

/** Goes through the issuer's forms, and gives the URL to which it sends the user back. */
export async function consent(start: URL): Promise<URL> {
  const cookies = new Map<string, string>();
  let url = start;
  let body: URLSearchParams | undefined;
  for (let pages = 0; pages < MAX_PAGES; pages++) {
    if (url.origin !== start.origin) return url;
    const headers = { cookie: [...cookies.values()].join("; ") };
    const response = await fetch(url, { method: body ? "POST" : "GET", body, headers, redirect: "manual" });
    for (const line of response.headers.getSetCookie()) {
      const [pair = ""] = line.split(";");
      cookies.set(pair.slice(0, pair.indexOf("=")), pair);
    }
    const page = await response.text();
    const next = response.headers.get("location") ?? /<form[^>]* action="([^"]+)"/.exec(page)?.[1];
    if (!next) throw new Error(`${url} answered ${response.status}: ${page}`);
    const prompt = /name="prompt" value="(\w+)"/.exec(page)?.[1];
    body = prompt ? new URLSearchParams({ prompt, login: "ann", password: "any" }) : undefined;
    url = new URL(next, url);
  }
  throw new Error(`the login takes more than ${MAX_PAGES} pages`);
}
