// The types that replies.d.ts lacks, because package api does not define them.

/** A figure that may not have been measured. */
type Figure = number | null | undefined;

interface Replies {
  /** The route of internal/server/window.go, which is no operation. */
  window: { since?: string; until?: string };
}
