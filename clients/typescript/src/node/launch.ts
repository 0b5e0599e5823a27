/** Finds or starts the user's daemon through `ctxd ensure`. */

import { execFile, type ExecFileException } from "node:child_process";
import { promisify } from "node:util";
import { FailedPrecondition, Unavailable } from "../errors.js";
import { tooOld } from "../status.js";

const OLDEST_DAEMON = "0.1.0";
// A command such as uvx may have to install ctxd first.
const START_MS = 300_000;

export interface Endpoint {
  /** "unix:/path", "host:port" or "https://host:port". */
  address: string;
  token?: string;
}

export async function ensure(command: readonly string[], home?: string): Promise<Endpoint> {
  const [program = "ctxd", ...rest] = command;
  const env = { ...process.env, CTXD_ADDRESS: undefined, CTXD_HOME: home ?? process.env.CTXD_HOME };
  const options = { env, timeout: START_MS, windowsHide: true };
  const failed = (how: string) => new Unavailable("START_FAILED", `\`${program} ensure\` ${how}`);

  const { stdout } = await promisify(execFile)(program, [...rest, "ensure"], options).catch(
    ({ code, killed, stderr }: ExecFileException) => {
      if (typeof code === "string") {
        const remedy = "Install ctxd, or give its path in `command` or CTXD_EXECUTABLE.";
        throw new FailedPrecondition("CTXD_NOT_FOUND", `Cannot run ${program}: ${code}. ${remedy}`);
      }
      if (killed) throw failed("did not end. Run it to see why.");
      const cause = stderr?.trim().split("\n").at(-1) || "It gave no cause.";
      throw failed(`failed: ${cause.replace(/^ctxd: /, "")}`);
    },
  );
  const { address, token, version = "" } = parse(stdout) ?? {};
  if (!address) throw failed("printed no address. Is it another program?");
  if (version.localeCompare(OLDEST_DAEMON, "en", { numeric: true }) < 0) throw tooOld();
  return { address, token };
}

function parse(printed: string): Partial<Endpoint & { version: string }> | null {
  try {
    return JSON.parse(printed) as object | null;
  } catch {
    return null;
  }
}
