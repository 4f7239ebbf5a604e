// Serves the page, and mints its client secrets. The API key stays here.
//
//   npm install && ANTIPHON_API_KEY=sk-antiphon-... node server.js

import { readFile } from "node:fs/promises";
import { createServer } from "node:http";

const { ANTIPHON_URL = "http://127.0.0.1:8000/v1", ANTIPHON_API_KEY, PORT = 3000 } = process.env;
const client = import.meta.resolve("@antiphon/client");

// A real backend first checks who is asking: each secret is worth a call.
async function mintSecret() {
  const response = await fetch(`${ANTIPHON_URL}/live/client_secrets`, {
    method: "POST",
    headers: { Authorization: `Bearer ${ANTIPHON_API_KEY}`, "Content-Type": "application/json" },
    body: JSON.stringify({ session: { model: "gpt-live-1", instructions: "Be brief." } }),
  });
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error.message);
  return reply.value;
}

async function answer({ method, url }) {
  if (method === "POST" && url === "/secret") return [200, "text/plain", await mintSecret()];
  if (url === "/") {
    const page = await readFile(new URL("index.html", import.meta.url), "utf8");
    return [200, "text/html", page.replace("ANTIPHON_URL", ANTIPHON_URL)];
  }
  const file = url.match(/^\/client\/(\w+\.js)$/)?.[1];
  if (file) return [200, "text/javascript", await readFile(new URL(file, client))];
  return [404, "text/plain", "Not found"];
}

const server = createServer(async (request, response) => {
  const [status, type, body] = await answer(request).catch((error) => {
    console.error(error.message);
    return [500, "text/plain", "Failed"];
  });
  response.writeHead(status, { "Content-Type": type }).end(body);
});
server.listen(PORT, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}/`));
