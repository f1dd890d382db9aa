// A live trace, which is a debug session that ends with the page.
import { call } from "./api.js";

const resultsEveryMs = 2000;

/**
 * Traces a function, and returns the last results.
 * @param {object} request
 * @param {{leaving: AbortSignal, stop: AbortSignal, onStart: () => void, onProgress: (p: api.Progress) => void, onResults: (s: api.SessionReply) => void}} hooks
 */
export async function trace(request, { leaving, stop, onStart, onProgress, onResults }) {
  // This call is not cancelled: its reply is the only way to stop what it may have begun.
  const session = { session_id: (await call("StartSession", request)).session_id };
  const ended = new AbortController(), unwanted = AbortSignal.any([leaving, stop]), running = AbortSignal.any([leaving, ended.signal]);
  // Should this fail, the end of the stream below stops the session, and so does its duration.
  const end = () => call("StopSession", session, { keepalive: true }).catch(() => {});
  if (unwanted.aborted) end();
  else unwanted.addEventListener("abort", end, { signal: ended.signal });

  // The stream has figures only, and reports any failure that these calls would.
  /** @param {number} ms */
  const poll = (ms) => setTimeout(() => call("GetSession", session, { signal: running }).then(onResults, () => {}).then(() => running.aborted || poll(resultsEveryMs)), ms);
  try {
    onStart();
    poll(resultsEveryMs / 2);
    return await call("AwaitSession", session, { signal: leaving, onEvent: ({ progress }) => progress && onProgress(progress) });
  } finally {
    ended.abort();
  }
}
