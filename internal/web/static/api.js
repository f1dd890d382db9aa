// The client of POST /v1/OPERATION.

export class Failure extends Error {
  /** @param {Omit<advice.Failure, "code"> & {code?: advice.Code | "unreachable", retry_after?: number}} failure "unreachable" is the page's own code, for a call that nothing answered */
  constructor(failure) {
    super(failure.error);
    this.code = failure.code ?? "failed";
    this.parts = failure.parts;
    this.retryAfter = failure.retry_after ?? 1;
  }
}

/** The token stays in this tab, and is sent only by this script: a cookie would go to every port of the host. */
export const token = {
  get: () => sessionStorage.getItem("token"),
  /** @param {string} secret */
  set: (secret) => sessionStorage.setItem("token", secret),
  forget: () => sessionStorage.removeItem("token"),
};

/** @typedef {{event: string, progress?: api.Progress}} StreamEvent */

/**
 * Carries out an operation. With onEvent, the call is streamed. With keepalive, it outlives the page.
 * @template {keyof Replies} Operation
 * @param {Operation} operation @param {object} request
 * @param {{signal?: AbortSignal, onEvent?: (event: StreamEvent) => void, keepalive?: boolean}} [options]
 * @returns {Promise<Replies[Operation]>}
 */
export async function call(operation, request, { signal, onEvent, keepalive } = {}) {
  try {
    const response = await fetch(`v1/${operation}${onEvent ? "?progress" : ""}`, {
      method: "POST", body: JSON.stringify(request), credentials: "omit", signal, keepalive,
      headers: {
        // A header takes only Latin-1, and the server compares bytes.
        Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(token.get() ?? ""))}`,
        "Content-Type": "application/json", Accept: onEvent ? "application/x-ndjson" : "application/json",
      },
    });
    if (!response.ok) throw new Failure(await response.json().catch(() => ({ error: `the server answered ${response.status}` })));
    const reply = await (onEvent && response.body ? readStream(response.body, onEvent) : response.json());
    signal?.throwIfAborted();
    return reply;
  } catch (error) {
    if (error instanceof Failure && error.code === "unauthenticated") dispatchEvent(new Event("unauthenticated"));
    if (error instanceof Failure || signal?.aborted) throw error;
    throw new Failure({ error: "check that `probe ui` or the daemon still runs", code: "unreachable" });
  }
}

/** @param {ReadableStream<Uint8Array>} body @param {(event: StreamEvent) => void} onEvent */
async function readStream(body, onEvent) {
  const reader = body.getReader(), decoder = new TextDecoder();
  for (let rest = ""; ;) {
    const { value, done } = await reader.read();
    if (done) throw new Error("the stream ended without a reply");
    const lines = (rest + decoder.decode(value, { stream: true })).split("\n");
    rest = lines.pop() ?? "";
    for (const event of lines.map((line) => JSON.parse(line))) {
      if (event.event === "reply") return event.reply;
      if (event.event === "error") throw new Failure(event.failure);
      onEvent(event);
    }
  }
}
