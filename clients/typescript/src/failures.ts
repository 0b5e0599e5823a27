/** Reads a provider's error out of whatever its SDK threw. */

interface SdkError extends Error {
  status?: unknown;
  statusCode?: unknown;
  response?: { status?: unknown; data?: unknown };
  error?: unknown;
  responseBody?: unknown;
  $metadata?: { httpStatusCode?: unknown };
}

/** The text to classify, and the HTTP status: the given one, else the error's own. */
export function textAndStatus(error: unknown, status?: number): { text: string; status?: number } {
  if (!(error instanceof Error)) return { text: asText(error), status };
  const thrown: SdkError = error;
  const { name, message, response } = thrown;
  // Some SDKs leave the response's body out of their messages.
  const body = thrown.error ?? thrown.responseBody ?? response?.data;
  const own = [
    thrown.status,
    thrown.statusCode,
    response?.status,
    thrown.$metadata?.httpStatusCode,
  ];
  return {
    text: `${name}: ${message}\n${asText(body)}`,
    status: [status, ...own].find(isStatus),
  };
}

function isStatus(value: unknown): value is number {
  return typeof value === "number" && value >= 100 && value < 600;
}

function asText(value: unknown): string {
  if (value instanceof Uint8Array) return new TextDecoder().decode(value);
  try {
    return typeof value === "string" ? value : (JSON.stringify(value) ?? "");
  } catch {
    // A body that is still a stream refers to itself.
    return "";
  }
}
